"""Gives each contender a fresh process, so that none inherits another's heap or threads."""

from __future__ import annotations

import multiprocessing
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

import psutil

from timing import Trial

# Sets a trial up, and registers on the stack what must be closed. It has to be picklable.
Build = Callable[[ExitStack], Trial]
# The share of a trial's length for which it runs untimed first, to warm the caches up.
_WARM_UP = 0.2


def _serve(build: Build, start_method: str, connection: Connection) -> None:
    # Otherwise a library's own workers would be spawned, only because this process was.
    multiprocessing.set_start_method(start_method, force=True)
    with ExitStack() as stack:
        try:
            trial = build(stack)
        except ModuleNotFoundError as error:
            connection.send(str(error))
            return
        connection.send(None)
        while seconds := connection.recv():
            trial(seconds * _WARM_UP)
            connection.send(trial(seconds))


class _Contender:
    """Runs its builds side by side, each in a process, and adds up their rates.

    Between its trials it is suspended with all its workers, since some libraries spin while idle.
    """

    def __init__(self, builds: Sequence[Build], stack: ExitStack) -> None:
        context, method = multiprocessing.get_context("spawn"), multiprocessing.get_start_method()
        self._served: list[tuple[multiprocessing.process.BaseProcess, Connection]] = []
        self._family: list[psutil.Process] = []
        stack.callback(self._close)
        for build in builds:
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(build, method, theirs))
            process.start()
            theirs.close()
            self._served.append((process, ours))

    def wait_until_built(self) -> str | None:
        """Returns what is not installed, if that stopped it."""
        for process, connection in self._served:
            if missing := connection.recv():
                return str(missing)
            parent = psutil.Process(process.pid)
            self._family += [parent, *parent.children(recursive=True)]
        self._signal(psutil.Process.suspend)
        return None

    def __call__(self, seconds: float) -> float:
        self._signal(psutil.Process.resume)
        for _, connection in self._served:
            connection.send(seconds)
        rate = sum(connection.recv() for _, connection in self._served)
        self._signal(psutil.Process.suspend)
        return float(rate)

    def _signal(self, send: Callable[[psutil.Process], None]) -> None:
        for member in self._family:
            with suppress(psutil.NoSuchProcess):
                send(member)

    def _close(self) -> None:
        self._signal(psutil.Process.resume)
        for process, connection in self._served:
            with suppress(BrokenPipeError):
                connection.send(0)
            process.join()


def set_apart(builds: Mapping[str, Sequence[Build]], stack: ExitStack) -> dict[str, Trial]:
    """Build the contenders, and leave out those whose library is not installed."""
    started = {name: _Contender(own, stack) for name, own in builds.items()}
    trials: dict[str, Trial] = {}
    for name, contender in started.items():
        if missing := contender.wait_until_built():
            print(f"  {name} is left out: {missing}", file=sys.stderr)
        else:
            trials[name] = contender
    return trials
