"""The program of a worker process: one runner, answering the caller's commands."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import cloudpickle

from vecspec.reference.engine import lifeline, surroundings
from vecspec.reference.engine.channel import ADDRESS, Channel
from vecspec.reference.engine.errors import Failure
from vecspec.reference.engine.mailbox import LINK_BYTES, link_cursor, open_channel
from vecspec.reference.engine.memory import Buffers, Layout, SharedFile
from vecspec.reference.engine.runner import NO_ROW, Runner
from vecspec.reference.engine.shipping import import_registry

_IDLE_SECONDS = 0.25
_OWN_COMMANDS = frozenset(["load", "construct", "attach", "stream"])


class Assignment(NamedTuple):
    """The rows that a worker is to build."""

    rows: range
    runner_type: type[Runner]
    env_fns: Sequence[Callable[[], Any]]


@dataclass(frozen=True)
class Briefing:
    """What a fresh interpreter is told first. Its `load` step unpickles the assignment."""

    rows: range
    argv: list[str]
    registry: list[bytes]
    authkey: bytes
    setup: bytes
    assignment: bytes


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


class _Service:
    """Answers requests, and has the commands that need more than the runner has."""

    def __init__(self, given: Arguments, file: SharedFile, cursor: memoryview) -> None:
        self.given, self.file, self.cursor = given, file, cursor
        self.rows = range(0)
        self.runner = Runner(0, self.cursor)
        self.last_name = ""
        self._last_step: bytes | bytearray | None = None
        self._step_args = ()

    def load(self, briefing: Briefing) -> None:
        self.rows = briefing.rows
        sys.argv[:] = briefing.argv
        # The caller hands over its shared memory only to a process that has its key.
        multiprocessing.current_process().authkey = briefing.authkey
        import_registry(briefing.registry)
        if setup := pickle.loads(briefing.setup):
            setup()
        self.accept(pickle.loads(briefing.assignment))

    def accept(self, assignment: Assignment) -> None:
        self.rows, runner_type, self.env_fns = assignment
        self.runner = runner_type(self.rows.start, self.cursor)

    def construct(self) -> surroundings.Report:
        return surroundings.construct(self.runner, self.env_fns)

    def attach(self, layout: Layout, plan: Any) -> None:
        block = self.file.map(self.given.buffers_offset, layout.nbytes)
        self.runner.buffers = Buffers(layout, block)
        self.runner.attach(plan)

    def stream(self) -> None:
        """Answer requests for single rows as they queue up in the pipe, until an empty one."""
        pipes = Channel(self.given.incoming, self.given.outgoing, spin=bool(self.given.spin))
        self.runner.singles.clear()
        while request := _next_request(pipes):
            pipes.send(self.answer(request[ADDRESS.size :], *ADDRESS.unpack_from(request)))

    def answer(self, request: bytes | bytearray, row: int = NO_ROW) -> bytes:
        self.cursor[0] = NO_ROW
        name = "unpickling its arguments"
        try:
            if request == self._last_step:  # usually the same, call after call
                name, args = "step", self._step_args
            else:
                name, args = pickle.loads(request)
                if name == "step" and all(isinstance(arg, int) for arg in args):
                    self._last_step, self._step_args = request, args
            self.last_name = name
            if row != NO_ROW:
                result = self.runner.run_row(row, name, args)
            else:
                result = getattr(self if name in _OWN_COMMANDS else self.runner, name)(*args)
            self.cursor[0] = NO_ROW
            return b"" if result is None else _pickle_result(result)
        except lifeline.Dismissed:
            raise
        except BaseException as error:
            return pickle.dumps(Failure.capture(error, self.cursor[0], self.rows, name))


def main(given: Arguments, assignment: Assignment | None = None) -> None:
    """Serve until told to close, or until the caller has gone. A fork has its `assignment`."""
    for descriptor in (given.incoming, given.outgoing, given.file):
        os.set_inheritable(descriptor, False)
    lifeline.end_with(given.caller, tied=bool(given.tied))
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
    service = _Service(given, file, link_cursor(link))
    if assignment is not None:
        service.accept(assignment)
    try:
        lifeline.take_signals()
        worked = 0.0
        while service.last_name != "close":
            request = _next_request(channel, worked)
            began = perf_counter()
            channel.send(service.answer(request))
            worked = perf_counter() - began
    except (EOFError, BrokenPipeError, lifeline.Dismissed):
        with suppress(Exception):
            service.runner.close()


def _next_request(channel: Channel, worked: float = 0) -> bytes | bytearray:
    if not channel.spin(worked):
        while not channel.wait(_IDLE_SECONDS):
            if lifeline.dismissed.is_set():  # and a row swallowed the exception
                raise lifeline.Dismissed
    return channel.receive()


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
