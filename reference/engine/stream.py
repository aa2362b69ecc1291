"""A queue of jobs to one worker, which answers each as soon as it has run."""

from __future__ import annotations

import os
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from vecspec.reference.engine.channel import ADDRESS, HEADER
from vecspec.reference.engine.commands import Command
from vecspec.reference.engine.errors import WorkerDied
from vecspec.reference.engine.patience import Patience
from vecspec.reference.engine.process import WorkerProcess

_OPEN = Command.of("stream")
_READ_BYTES = 65536


@dataclass(eq=False, slots=True)
class Job:
    """A command for one row, or for a worker's whole slice, and the seconds that it may take."""

    kind: str
    row: int
    command: Command
    seconds: float
    result: Any = None
    error: Exception | None = None


class Stream:
    """The caller's end, on the worker's pipes. It never blocks, so neither side can be stuck.

    To the worker a stream is one long command, whose own answer is owed after `stop`.
    """

    def __init__(self, worker: WorkerProcess) -> None:
        self.worker = worker
        self.incoming, self.outgoing = worker.channel.descriptors
        self.jobs: deque[Job] = deque()
        self.unsent, self._unread = bytearray(), bytearray()
        # The time left for the first of the jobs.
        self.patience = Patience(0)
        worker.streaming = True
        with suppress(WorkerDied):  # `read` will say so
            worker.send(_OPEN.encoded)
        os.set_blocking(self.outgoing, False)

    def add(self, job: Job) -> None:
        """Queue a job. It leaves with the next `write`."""
        if not self.jobs:
            self.patience = Patience(job.seconds)
        self.jobs.append(job)
        request = job.command.encoded
        self.unsent += HEADER.pack(ADDRESS.size + len(request)) + ADDRESS.pack(job.row) + request

    def write(self) -> None:
        """Send as much as the pipe will take."""
        if self.unsent:
            try:
                del self.unsent[: os.write(self.outgoing, self.unsent)]
            except BlockingIOError:
                pass
            except BrokenPipeError:
                self.unsent.clear()

    def read(self) -> list[tuple[Job, bytearray]]:
        """Take the answers that have come, from a pipe that is readable. May raise EOFError."""
        unread, answered = self._unread, []
        if not (chunk := os.read(self.incoming, _READ_BYTES)):
            raise EOFError
        unread += chunk
        while len(unread) >= HEADER.size:
            end = HEADER.size + HEADER.unpack_from(unread)[0]
            if end > len(unread):
                break
            answered.append((self.jobs.popleft(), unread[HEADER.size : end]))
            del unread[:end]
        if self.jobs:
            self.patience = Patience(self.jobs[0].seconds)
        return answered

    def stop(self) -> None:
        """Give the pipes back. No job may be left."""
        os.set_blocking(self.outgoing, True)
        with suppress(BrokenPipeError):
            os.write(self.outgoing, HEADER.pack(0))
        self.worker.streaming = False
