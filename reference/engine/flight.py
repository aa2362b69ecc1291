"""Runs commands row by row, so that each row finishes, or fails and is rebuilt, by itself."""

from __future__ import annotations

import math
import select
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from time import monotonic
from typing import Any

from vecspec.reference.engine.commands import CALL, STEP, Command
from vecspec.reference.engine.errors import RowError, WaitTimeout, closed_error, torn_error
from vecspec.reference.engine.patience import LOOK_SECONDS
from vecspec.reference.engine.process import decode
from vecspec.reference.engine.recovery import RESTART, SET_UP, Recovery
from vecspec.reference.engine.resources import Resources
from vecspec.reference.engine.stream import Job, Stream


class Flight:
    """The jobs that are under way, at most one for each row.

    `sent` holds a job from `send` until `take`. `broken` is true while the books are being kept,
    so it outlasts a call only if an interrupt or a fatal error cut that short.
    """

    def __init__(
        self, resources: Resources, num_rows: int, seconds: float, recovery: Recovery | None
    ) -> None:
        self._resources, self._crew, self._recovery = resources, resources.crew, recovery
        self._num_rows, self.seconds = num_rows, seconds
        self.open = self.broken = False
        self.sent: dict[int, Job] = {}
        # Those of `sent` that have run, in the order in which they did.
        self.ready: dict[int, Job] = {}
        self._failed: list[int] = []
        self._running: dict[int, Job] = {}
        self._together: list[Job] = []
        self._restarting: set[int] = set()
        self._local: deque[Job] = deque()
        self._streams: list[Stream] = []
        self._stream_of: dict[int, Stream] = {}
        self._next_watch = 0.0

    def slices_of(self, rows: Iterable[int]) -> list[tuple[range, bool]]:
        """The place of each of `rows` among them, and whether it is in a worker."""
        local = self._resources.local.rows
        return [(range(place, place + 1), row not in local) for place, row in enumerate(rows)]

    def take_off(self) -> None:
        """Open a stream to each worker. None may owe an answer."""
        self.open = self.broken = True
        self._resources.local.singles.clear()
        self._streams = [Stream(worker) for worker in self._crew.workers]
        self._stream_of = {row: stream for stream in self._streams for row in stream.worker.rows}
        self.broken = False

    def settle(self, until: float = math.inf) -> None:
        """Wait until every job has run. Results stay to be taken."""
        self._wait(lambda: not (self._running or self._restarting), until)

    def land(self) -> None:
        """Settle, and close the streams. Each worker then owes one answer."""
        self.settle()
        self.broken = True
        while self._streams:
            self._streams.pop().stop()
        self.open = self.broken = False

    def abandon(self, until: float) -> None:
        """Land before closing, if the workers are done by `until`."""
        self._recovery = None
        self._local.clear()
        for row in self._resources.local.rows:
            self._running.pop(row, None)
            self._restarting.discard(row)
        with suppress(Exception):
            self.settle(until)
            self.land()

    def send(self, rows: Sequence[int], commands: Sequence[Command]) -> None:
        if self._together:  # an interrupted call
            self._give_up_call()
        self._submit(STEP, rows, commands, self.sent)

    def take(self, count: int, wanted: Sequence[int] | None, until: float) -> dict[int, Any]:
        """The results of the `wanted` rows, or else of the first `count` to be ready.

        A row's error is raised alone, and the other results stay.
        """
        ready, missing = self.ready, list(wanted or ())

        def failed() -> list[int]:
            return [row for row in self._failed if wanted is None or row in wanted]

        def enough() -> bool:
            while missing and missing[-1] in ready:
                missing.pop()
            return (not missing and len(ready) >= count) or bool(failed())

        # Rows in this process would never run if the workers always had enough to give.
        for _ in range(count if self._streams else 0):
            if self._local and monotonic() < until:
                self._look(0)
        self._wait(enough, until)
        rows = failed()[:1] or wanted or sorted(islice(ready, count))
        if rows[0] in self._failed:
            self._failed.remove(rows[0])
        for row in rows:
            del self.sent[row]
        return dict(zip(rows, _results([ready.pop(row) for row in rows]), strict=True))

    def discard(self) -> None:
        """Wait for the work in flight, and drop its results."""
        self._give_up_call()
        for book in (self.sent, self.ready, self._failed):
            book.clear()

    def _give_up_call(self) -> None:
        self.settle()
        self._together = []

    def exchange(self, kind: str, commands: Sequence[Command], until: float | None) -> list[Any]:
        """As `Lockstep.exchange`, with each row a slice."""
        if commands:
            self._give_up_call()
            jobs: dict[int, Job] = {}
            self._submit(kind, range(self._num_rows), commands, jobs)
            self._together = list(jobs.values())
        if until is None:
            return []
        self.settle(until)
        together, self._together = self._together, []
        return _results(together)

    def _submit(
        self, kind: str, rows: Sequence[int], commands: Sequence[Command], book: dict[int, Job]
    ) -> None:
        self._check_whole()
        self.broken = True
        for row, command in zip(rows, commands, strict=True):
            book[row] = self._running[row] = job = Job(kind, row, command, self.seconds)
            if row not in self._restarting:
                self._queue(job)
        for stream in self._streams:
            stream.write()
        self.broken = False

    def _queue(self, job: Job) -> None:
        stream = self._stream_of.get(job.row)
        if stream is None:
            self._local.append(job)
        else:
            stream.add(job)

    def _check_whole(self) -> None:
        if self.broken:
            raise torn_error()

    def _wait(self, done: Callable[[], bool], until: float) -> None:
        self._check_whole()
        if self._streams:  # A worker that hangs or has died is noticed even if nobody waits for it.
            self._look(0, locally=False)
        while not done():
            if self._crew.closing:
                raise closed_error()
            self._look(until - monotonic())
            if not done() and monotonic() >= until:
                raise WaitTimeout

    def _look(self, seconds: float, *, locally: bool = True) -> None:
        """Run one job in this process, or else wait for the workers; then take their answers."""
        if locally and self._local:
            self._run_locally(self._local.popleft())
            seconds = 0
        if self._streams:
            poller, seconds = select.poll(), min(seconds, LOOK_SECONDS, self.seconds / 8)
            for stream in self._streams:
                poller.register(stream.incoming, select.POLLIN)
                if stream.unsent:
                    poller.register(stream.outgoing, select.POLLOUT)
            events = dict(poller.poll(max(seconds, 0) * 1000))
            self.broken = True
            for stream in list(self._streams):
                if stream.incoming in events:
                    self._read(stream)
            self._watch()
            for stream in self._streams:
                stream.write()
            self.broken = False
        if self._recovery:
            self._recovery.announce()

    def _run_locally(self, job: Job) -> None:
        try:
            outcome = self._resources.run_locally(job.command, job.row)
        except RowError as error:
            outcome = error
        except BaseException:
            self._restarting.discard(job.row)
            self._complete(job.row, None, RuntimeError(f"row {job.row} was interrupted"))
            raise
        self.broken = True
        self._conclude(job, outcome)
        self.broken = False

    def _read(self, stream: Stream) -> None:
        try:
            answers = stream.read()
        except EOFError:
            self._lose(stream, stream.worker.death())
            return
        for job, payload in answers:
            try:
                outcome = decode(payload) if payload else None
            except Exception as error:
                if job.kind == SET_UP:
                    self._lose(stream, error)
                    return
                outcome = error
            if job.kind != SET_UP:
                self._conclude(job, outcome)
            if job.kind == RESTART and self._restarting.isdisjoint(stream.worker.rows):
                stream.worker.note_simulators()

    def _watch(self) -> None:
        """Look for workers that hang, and for dead ones whose pipe a child of theirs holds open."""
        if (now := monotonic()) < self._next_watch:
            return
        self._next_watch = now + min(LOOK_SECONDS, self.seconds / 8) / 2
        for stream in list(self._streams):
            worker = stream.worker
            if worker.process.poll() is not None:
                self._lose(stream, worker.death())
            elif stream.jobs and stream.patience.run_out():
                job = stream.jobs[0]
                self._lose(stream, worker.time_out(job.command.name, job.seconds))

    def _conclude(self, job: Job, outcome: Any) -> None:
        row, recovery = job.row, self._recovery
        if isinstance(outcome, Exception):
            if (
                recovery
                and job.kind != CALL
                and recovery.allows(outcome, [row], range(row, row + 1))
            ):
                self._restart(recovery, row, rebuild=True)
            elif job.kind == RESTART:
                raise outcome
            else:
                self._complete(row, None, outcome)
        elif job.kind == RESTART:
            self._restarting.discard(row)
            if row in self._running:
                self._queue(self._running[row])
        else:
            reached_env, result = outcome
            if recovery and job.kind == STEP and reached_env:
                recovery.note_step(row)
            self._complete(row, result, None)

    def _complete(self, row: int, result: Any, error: Exception | None) -> None:
        if job := self._running.pop(row, None):
            job.result, job.error = result, error
            if self.sent.get(row) is job:
                self.ready[row] = job
                self._failed += [] if error is None else [row]

    def _restart(self, recovery: Recovery, row: int, *, rebuild: bool) -> None:
        """The row's job, if it has one, runs again afterwards."""
        self._restarting.add(row)
        self._queue(recovery.restart(row, rebuild=rebuild, remote=row in self._stream_of))

    def _lose(self, stream: Stream, error: Exception) -> None:
        """Replace a worker that is of no more use, or else raise `error`."""
        old, recovery = stream.worker, None if self._crew.closing else self._recovery
        culprit = error.row if isinstance(error, RowError) else old.cursor[0]
        blamed = [row for row in old.rows if row == culprit] or old.rows
        if not (recovery and recovery.allows(error, blamed, old.rows)):
            raise error
        index = self._streams.index(stream)
        worker, preparations = recovery.replace(index, old)
        self._crew.workers[index] = worker
        old.release()
        self._streams[index] = stream = Stream(worker)
        for job in preparations:
            stream.add(job)
        for row in worker.rows:
            self._stream_of[row] = stream
            self._restart(recovery, row, rebuild=False)
            if self._together:  # A result of this call no longer says where its row is.
                self._running[row] = self._together[row]


def _results(jobs: Sequence[Job]) -> list[Any]:
    for job in jobs:
        if job.error is not None:
            raise job.error
    return [job.result for job in jobs]
