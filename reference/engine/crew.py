"""The worker processes of one batch: waiting for them and ending them."""

from __future__ import annotations

import math
import warnings
from contextlib import suppress
from time import monotonic
from typing import Any

from vecspec.reference.engine.commands import Command
from vecspec.reference.engine.errors import (
    RowError,
    WaitTimeout,
    WorkerDied,
    WorkerTimeout,
    closed_error,
)
from vecspec.reference.engine.patience import Patience
from vecspec.reference.engine.process import WorkerProcess

BUSY_GRACE = 1.0
_EXIT_GRACE = 2.0
_CLOSE_SECONDS_PER_ROW = 5.0
_CLOSE = Command.of("close")


class Crew:
    """Owns the workers. With none, every method does nothing."""

    def __init__(self) -> None:
        self.workers: list[WorkerProcess] = []
        # Set by a thread that wants to close, so that one which waits for a worker gives way.
        self.closing = False
        self._paused: Patience | None = None

    def collect(
        self,
        name: str,
        seconds: float,
        results: list[Any],
        until: float = math.inf,
        per_row: bool = False,
        worked: float = 0,
    ) -> list[Any]:
        """Add the answers that are owed to `results`, in row order.

        The workers have `seconds`, which with `per_row` start again whenever one moves on to
        another row. At `until` it raises `WaitTimeout`, and can be called again to go on.
        `worked` is the time that this process took over its own rows.
        """
        patience, self._paused = self._paused, None
        for worker in self.workers:
            if worker.busy:
                if not worker.channel.spin(worked):
                    patience = patience or Patience(seconds)
                    self._wait(worker, name, patience, until, per_row)
                results.append(worker.receive())
        return results

    def _wait(
        self, worker: WorkerProcess, name: str, patience: Patience, until: float, per_row: bool
    ) -> None:
        row, closes = worker.cursor[0], name == _CLOSE.name
        while not worker.channel.wait(min(patience.look_seconds, until - monotonic())):
            if self.closing and not closes:
                raise closed_error()
            # Another worker may have died meanwhile, or a row's own child may hold a pipe open.
            for other in [worker] if closes else self.workers:
                if other.process.poll() is not None:
                    raise other.death()
            if per_row and worker.cursor[0] != row:
                row = worker.cursor[0]
                patience.renew()
            if patience.run_out():
                raise worker.time_out(name, patience.seconds)
            if monotonic() >= until:
                self._paused = patience
                raise WaitTimeout

    def discard_answers(self, seconds: float) -> None:
        """Wait out a command that was given up, so that its answers are never taken for new."""
        while any(worker.busy for worker in self.workers):
            with suppress(RowError):
                self.collect("the previous call", seconds, [])

    def close(self, seconds: float, grace: float = BUSY_GRACE) -> RowError | None:
        """Close the rows and end every worker. Returns a row's first error.

        A worker that is still busy after `grace` is interrupted. Each row has `seconds` to close.
        """
        seconds = _CLOSE_SECONDS_PER_ROW if seconds == math.inf else seconds
        first_error, self._paused = None, None
        try:
            until = monotonic() + grace
            asked = [self._ask_to_close(worker, until) for worker in self.workers]
            while any(worker.busy for worker in self.workers):
                try:
                    self.collect(_CLOSE.name, seconds, [], per_row=True)
                except RowError as error:
                    first_error = first_error or error
                except (WorkerDied, WorkerTimeout) as error:
                    next(worker for worker in self.workers if worker.busy).busy = False
                    if isinstance(error, WorkerTimeout):
                        warnings.warn(str(error), RuntimeWarning, stacklevel=2)
            for worker, has_closed in zip(self.workers, asked, strict=True):
                worker.end(_EXIT_GRACE if has_closed else seconds)
        finally:
            while self.workers:
                self.workers.pop().release()
        return first_error

    @staticmethod
    def _ask_to_close(worker: WorkerProcess, until: float) -> bool:
        """Returns whether the worker could be asked. If not, it is dismissed."""
        if not worker.streaming and worker.mend():
            with suppress(Exception):
                if worker.busy and worker.channel.wait(until - monotonic()):
                    worker.receive()
            if not (worker.busy or worker.torn) and worker.process.poll() is None:
                with suppress(WorkerDied):
                    worker.send(_CLOSE.encoded)
                    return True
        worker.dismiss()
        return False
