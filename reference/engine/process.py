"""The caller's handle on one worker process."""

from __future__ import annotations

import pickle
import signal
from contextlib import suppress
from time import sleep
from typing import Any, Protocol

from vecspec.reference.engine import lifeline
from vecspec.reference.engine.channel import Channel
from vecspec.reference.engine.errors import Failure, WorkerDied, WorkerTimeout, name_rows
from vecspec.reference.engine.patience import Patience
from vecspec.reference.engine.runner import NO_ROW

_EXIT_LOOK_SECONDS = 0.002


class Process(Protocol):
    pid: int

    def poll(self) -> int | None: ...

    def kill(self) -> None: ...

    def wait(self) -> int | None: ...


class WorkerProcess:
    """A worker for `rows`, and where the conversation with it stands.

    `busy` is true while an answer is owed. `torn` is true while a message is half sent or half
    read, which outlasts a call only if the call was interrupted. While it is `streaming`, a
    `Stream` has its pipes.
    """

    def __init__(self, rows: range, process: Process, channel: Channel, cursor: memoryview) -> None:
        self.rows, self.process, self.channel, self.cursor = rows, process, channel, cursor
        self.cursor[0] = NO_ROW
        self.busy = self.torn = self.streaming = False
        self._simulators: set[Any] = set()

    def send(self, payload: bytes) -> None:
        self.torn = self.busy = True
        try:
            self.channel.send(payload)
        except BrokenPipeError:
            raise self.death() from None
        self.torn = False

    def receive(self) -> Any:
        """Read the answer that is waiting, and raise it if it is a failure."""
        self.torn = True
        try:
            payload = self.channel.receive()
        except EOFError:
            raise self.death() from None
        self.busy = self.torn = False
        return decode(payload) if payload else None

    def mend(self) -> bool:
        """Find out where an interrupt left the conversation. Returns whether it can go on."""
        if self.torn and (owed := self.channel.reply_owed()) is not None:
            self.busy, self.torn = owed, False
        return not self.torn

    def death(self) -> WorkerDied:
        """Build the error for a worker that has gone."""
        code = self.end(grace=1.0)
        self._end_simulators()
        how = f"exit code {code}"
        if code < 0:
            names = {member.value: member.name for member in signal.Signals}
            how = f"signal {-code} ({names.get(-code, 'unnamed')}, exit code {code})"
        return WorkerDied(
            f"{self._describe()} died with {how}{self._whereabouts()}. Its rows are lost, so build "
            "a new env; num_workers=0 runs the rows in this process, where a debugger sees them"
        )

    def time_out(self, name: str, seconds: float) -> WorkerTimeout:
        """End a worker that is taking too long over `name`, and build the error."""
        self.end(grace=0)
        return WorkerTimeout(
            f"{self._describe()} timed out: it did not finish {name} within the timeout of "
            f"{seconds:g} s, and was ended{self._whereabouts()}. Build a new env, with a longer "
            "timeout if the row was only slow"
        )

    def dismiss(self) -> None:
        """Have the worker drop what it is doing, close its rows and exit. No answer will come."""
        self.busy = False
        if self.process.poll() is None:
            lifeline.dismiss(self.process.pid)

    def end(self, grace: float) -> int:
        """Give the process `grace` seconds a row to exit, then kill it. Returns its exit code."""
        patience, row = Patience(grace), self.cursor[0]
        while (code := self.process.poll()) is None:
            if patience.run_out():
                self.note_simulators()
                self.process.kill()
                code = self.process.wait()
                break
            if self.cursor[0] != row:
                row = self.cursor[0]
                patience.renew()
            sleep(_EXIT_LOOK_SECONDS)
        if code:
            self._end_simulators()
        return code or 0

    def release(self) -> None:
        """Kill the process if it still runs, and close what leads to it."""
        self.end(grace=0)
        self.channel.close()
        if close := getattr(self.process, "close", None):  # A fork has pipes of its own.
            close()

    def note_simulators(self) -> None:
        """Remember the processes that the rows have launched, in case they are never closed."""
        import psutil

        with suppress(psutil.Error):
            self._simulators.update(psutil.Process(self.process.pid).children(recursive=True))

    def _end_simulators(self) -> None:
        while self._simulators:
            with suppress(Exception):  # It has gone already. psutil knows a reused id from it.
                self._simulators.pop().kill()

    def _describe(self) -> str:
        return f"the worker for {name_rows(self.rows)} (pid {self.process.pid})"

    def _whereabouts(self) -> str:
        row = self.cursor[0]
        return f"; the last row to run was row {row}" if row in self.rows else ""


def decode(payload: bytes | bytearray) -> Any:
    """Unpickle a worker's answer, and raise it if it is a failure."""
    result = pickle.loads(payload)
    if type(result) is Failure:
        raise result.as_error()
    return result
