"""The worker processes of one batch: starting them, waiting for them and ending them."""

from __future__ import annotations

import math
import mmap
import pickle
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

from vecspec.reference.engine.errors import RowError, WorkerDied, WorkerTimeout
from vecspec.reference.engine.mailbox import LINK_BYTES
from vecspec.reference.engine.memory import SharedFile, round_up
from vecspec.reference.engine.process import WorkerProcess
from vecspec.reference.engine.runner import NO_ROW
from vecspec.reference.engine.shipping import dumps, export_registry
from vecspec.reference.engine.worker import Briefing

_CHECK_SECONDS = 0.1
_BUSY_GRACE = 1.0
_EXIT_GRACE = 2.0
_CLOSE_SECONDS_PER_ROW = 5.0


def request(name: str, *args: Any) -> bytes:
    """Encode a command for a worker."""
    return dumps((name, args))


class Crew:
    """Owns the workers. With none, every method does nothing."""

    def __init__(self) -> None:
        self.workers: list[WorkerProcess] = []
        # The workers' links lie at the start of the shared file, before the buffers.
        self.links_bytes = 0

    def start(
        self, parcels: Sequence[tuple[range, bytes]], file: SharedFile, *, spin: bool, threads: int
    ) -> None:
        """Start a worker for each slice of rows with its pickled runner type and constructors."""
        self.links_bytes = round_up(len(parcels) * LINK_BYTES, mmap.ALLOCATIONGRANULARITY)
        file.reserve(self.links_bytes)
        links = memoryview(file.map(0, self.links_bytes))
        for index, (rows, _) in enumerate(parcels):
            self.workers.append(
                WorkerProcess(rows, file.descriptor, links, index, spin=spin, threads=threads)
            )
        registry = export_registry()
        for worker, (rows, parcel) in zip(self.workers, parcels, strict=True):
            worker.send(pickle.dumps(("load", (Briefing(rows, sys.argv, registry, parcel),))))

    def collect(self, name: str, timeout: float | None, *, per_row: bool = False) -> list[Any]:
        """Gather the answers that are owed, in row order.

        With `per_row`, the time allowed starts again whenever a worker moves on to another row.
        """
        deadline = math.inf if timeout is None else monotonic() + timeout
        results = []
        for worker in self.workers:
            if worker.busy:
                if not worker.channel.spin():
                    deadline = self._wait(worker, name, timeout, deadline, per_row)
                results.append(worker.receive())
        return results

    def _wait(
        self,
        worker: WorkerProcess,
        name: str,
        timeout: float | None,
        deadline: float,
        per_row: bool,
    ) -> float:
        row = worker.cursor[0] if per_row else NO_ROW
        while not worker.channel.wait(min(_CHECK_SECONDS, deadline - monotonic())):
            # Another worker may have died meanwhile, or a row's own child may hold a pipe open.
            for other in self.workers:
                if (other is worker or name != "close") and other.process.poll() is not None:
                    raise other.death()
            if per_row and timeout is not None and worker.cursor[0] != row:
                row, deadline = worker.cursor[0], monotonic() + timeout
            if monotonic() >= deadline:
                worker.end(grace=0)
                raise WorkerTimeout(
                    f"{worker.describe()} timed out: it did not finish {name} within the timeout "
                    f"of {timeout:g} s, and was ended{worker.whereabouts()}. Build a new env, "
                    "with a longer timeout if the row was only slow"
                )
        return deadline

    def discard_answers(self, timeout: float | None) -> None:
        """Wait out a command that was given up, so that its answers are never taken for new."""
        while any(worker.busy for worker in self.workers):
            with suppress(RowError):
                self.collect("the previous call", timeout)

    def close(self, timeout: float | None) -> RowError | None:
        """Close the rows that can be reached and end every worker. Returns a row's first error."""
        first_error = None
        try:
            deadline = monotonic() + _BUSY_GRACE
            for worker in self.workers:
                self._ask_to_close(worker, deadline)
            while any(worker.busy for worker in self.workers):
                try:
                    self.collect("close", timeout or _CLOSE_SECONDS_PER_ROW, per_row=True)
                except RowError as error:
                    first_error = first_error or error
                except (WorkerDied, WorkerTimeout) as error:
                    next(worker for worker in self.workers if worker.busy).busy = False
                    if isinstance(error, WorkerTimeout):
                        warnings.warn(str(error), RuntimeWarning, stacklevel=2)
            deadline = monotonic() + _EXIT_GRACE
            for worker in self.workers:
                worker.end(deadline - monotonic())
        finally:
            while self.workers:
                worker = self.workers.pop()
                worker.end(grace=0)
                worker.channel.close()
        return first_error

    @staticmethod
    def _ask_to_close(worker: WorkerProcess, deadline: float) -> None:
        with suppress(Exception):
            if worker.mend() and worker.busy and worker.channel.wait(deadline - monotonic()):
                worker.receive()
        if not (worker.busy or worker.torn) and worker.process.poll() is None:
            with suppress(WorkerDied):
                worker.send(request("close"))
                return
        worker.end(grace=0)
        worker.busy = False
