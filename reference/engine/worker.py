"""The program of a worker process: one runner, answering the caller's commands."""

from __future__ import annotations

import ctypes
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle

from vecspec.reference.engine.channel import Channel
from vecspec.reference.engine.errors import Failure
from vecspec.reference.engine.mailbox import LINK_BYTES, link_cursor, open_channel
from vecspec.reference.engine.memory import Buffers, Layout, SharedFile
from vecspec.reference.engine.runner import NO_ROW, Runner
from vecspec.reference.engine.shipping import import_registry

_IDLE_SECONDS = 0.25
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Briefing:
    """What a worker is told first. Its `load` step unpickles the rest."""

    rows: range
    argv: list[str]
    registry: list[bytes]
    runner_and_env_fns: bytes


class _Service:
    """The commands that need more than the runner has."""

    def __init__(self, file: SharedFile, buffers_offset: int, cursor: memoryview) -> None:
        self.file, self.buffers_offset, self.cursor = file, buffers_offset, cursor
        self.rows = range(0)
        self.runner = Runner(0, self.cursor)

    def load(self, briefing: Briefing) -> None:
        self.rows = briefing.rows
        sys.argv[:] = briefing.argv
        import_registry(briefing.registry)
        runner_type, self.env_fns = pickle.loads(briefing.runner_and_env_fns)
        self.runner = runner_type(self.rows.start, self.cursor)

    def construct(self) -> None:
        self.runner.construct(self.env_fns)

    def attach(self, layout: Layout, plan: Any) -> None:
        self.runner.buffers = Buffers(layout, self.file.map(self.buffers_offset, layout.nbytes))
        self.runner.attach(plan)


class Arguments(NamedTuple):
    """A worker's command line, which is all numbers."""

    incoming: int
    outgoing: int
    file: int
    link_offset: int
    buffers_offset: int
    caller: int
    spin: int
    mail: int
    tied: int


def main(*numbers: int) -> None:
    """Serve until told to close, or until the caller has gone."""
    given = Arguments(*numbers)
    for descriptor in (given.incoming, given.outgoing, given.file):
        os.set_inheritable(descriptor, False)
    _end_with(given.caller, tied=bool(given.tied))
    _never_preempt()
    file = SharedFile(given.file)
    link = memoryview(file.map(0, given.buffers_offset))[given.link_offset :][:LINK_BYTES]
    channel = open_channel(
        given.incoming,
        given.outgoing,
        link,
        caller=False,
        spin=bool(given.spin),
        mail=bool(given.mail),
    )
    service = _Service(file, given.buffers_offset, link_cursor(link))
    try:
        _serve(channel, service)
    except (EOFError, BrokenPipeError):
        with suppress(Exception):
            service.runner.close()


def _serve(channel: Channel, service: _Service) -> None:
    name, last_step, step_args = "", None, ()
    while name != "close":
        if not channel.spin():
            while not channel.wait(_IDLE_SECONDS):
                pass
        request = channel.receive()
        service.cursor[0] = NO_ROW
        name = "unpickling its arguments"
        try:
            name, args = ("step", step_args) if request == last_step else pickle.loads(request)
            if name == "step" and len(args) == 1:  # only a mode, and the same call after call
                last_step, step_args = request, args
            owner = service if name in ("load", "construct", "attach") else service.runner
            result = getattr(owner, name)(*args)
            service.cursor[0] = NO_ROW
            reply = b"" if result is None else _pickle_result(result)
        except BaseException as error:
            failure = Failure.capture(error, service.cursor[0], service.rows, name)
            reply = pickle.dumps(failure)
        channel.send(reply)


def _pickle_result(result: Any) -> bytes:
    try:
        return pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
    except Exception:
        try:
            return bytes(cloudpickle.dumps(result, pickle.HIGHEST_PROTOCOL))
        except Exception as error:
            raise TypeError(
                f"the result cannot be sent from a worker ({error}). "
                "Return values that can be pickled, or pass num_workers=0"
            ) from error


def _never_preempt() -> None:
    """A worker that took the caller's core on waking would run before the others are signalled."""
    with suppress(AttributeError, OSError):  # only Linux has this policy
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _end_with(caller: int, *, tied: bool) -> None:
    """See to it that this process ends with the caller, even while a row hangs."""
    # Only the kernel can end a row that hangs holding the GIL. Its signal follows the thread
    # that started this process, so the caller asks for it only from its main thread.
    if tied and sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))

    def watch() -> None:
        while os.getppid() == caller:
            time.sleep(0.5)
        time.sleep(0.5)  # An idle worker has seen its pipe close, and is closing its rows.
        os._exit(1)

    threading.Thread(target=watch, name="vecspec-orphan-watch", daemon=True).start()
