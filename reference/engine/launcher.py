"""Starts worker processes, as fresh interpreters or as forks of the caller."""

from __future__ import annotations

import mmap
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from vecspec.reference.engine import mailbox, worker
from vecspec.reference.engine.channel import Channel
from vecspec.reference.engine.errors import name_rows
from vecspec.reference.engine.lifeline import signals_held
from vecspec.reference.engine.memory import SharedFile, round_up
from vecspec.reference.engine.options import Options
from vecspec.reference.engine.process import Process, WorkerProcess
from vecspec.reference.engine.runner import Runner
from vecspec.reference.engine.shipping import dumps, export_registry, share_env_creators

_PROGRAM = (
    "import sys; numbers = map(int, sys.argv[1].split()); sys.path[:] = sys.argv[2:]; "
    "from vecspec.reference.engine.worker import Arguments, main; main(Arguments(*numbers))"
)
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class Launcher:
    """Can start the worker for any slice of the rows, at construction or in place of a dead one."""

    def __init__(
        self, env_fns: Sequence[Callable[[], Any]], runner_type: type[Runner], options: Options
    ) -> None:
        self._env_fns, self._runner_type, self._options = env_fns, runner_type, options
        # The workers' links lie at the start of the shared file, before the buffers.
        self.links_bytes = 0

    def briefings(self, slices: Sequence[range]) -> list[bytes]:
        """The request that gives each fresh interpreter its rows. Forks need none."""
        share_env_creators()
        if self._options.forks:
            return []
        authkey = bytes(multiprocessing.current_process().authkey)
        shared = sys.argv, export_registry(), authkey, dumps(self._options.worker_setup)
        return [
            pickle.dumps(("load", (worker.Briefing(rows, *shared, self._pack(rows)),)))
            for rows in slices
        ]

    def make_room(self, file: SharedFile, count: int, *, spin: bool) -> None:
        """Lay out the links of `count` workers, before the first is started."""
        self.links_bytes = round_up(count * mailbox.LINK_BYTES, mmap.ALLOCATIONGRANULARITY)
        file.reserve(self.links_bytes)
        self._file, self._spin = file, spin
        self._links = memoryview(file.map(0, self.links_bytes))

    def start(self, index: int, rows: range) -> WorkerProcess:
        """Start a worker, without waiting for it."""
        link = self._links[index * mailbox.LINK_BYTES :][: mailbox.LINK_BYTES]
        link[:] = bytes(mailbox.LINK_BYTES)
        worker_reads, caller_writes = os.pipe()
        caller_reads, worker_writes = os.pipe()
        channel = mailbox.open_channel(
            caller_reads, caller_writes, link, caller=True, spin=self._spin, mail=mailbox.SUPPORTED
        )
        given = worker.Arguments(
            incoming=worker_reads,
            outgoing=worker_writes,
            file=self._file.descriptor,
            link_offset=index * mailbox.LINK_BYTES,
            buffers_offset=self.links_bytes,
            caller=os.getpid(),
            spin=int(self._spin),
            mail=int(mailbox.SUPPORTED),
            tied=int(threading.current_thread() is threading.main_thread()),
        )
        try:
            with signals_held():
                forks = self._options.forks
                process = self._fork(given, rows, channel) if forks else self._spawn(given)
        except BaseException:
            channel.close()
            raise
        finally:
            os.close(worker_reads)
            os.close(worker_writes)
        return WorkerProcess(rows, process, channel, mailbox.link_cursor(link))

    def _assignment(self, rows: range) -> worker.Assignment:
        return worker.Assignment(rows, self._runner_type, self._env_fns[rows.start : rows.stop])

    def _pack(self, rows: range) -> bytes:
        try:
            return dumps(self._assignment(rows), share=True)
        except Exception as error:
            raise TypeError(
                f"the constructors of {name_rows(rows)} cannot be sent to a worker ({error}). "
                "Create what cannot be pickled inside the constructor, or pass context='fork' or "
                "num_workers=0"
            ) from error

    def _thread_limits(self) -> dict[str, str]:
        return dict.fromkeys(_THREAD_VARIABLES, str(self._options.worker_threads))

    def _spawn(self, given: worker.Arguments) -> Process:
        return subprocess.Popen(
            [
                sys.executable,
                *["-O"] * sys.flags.optimize,
                *["-P", "-c", _PROGRAM, " ".join(map(str, given))],
                *map(str, sys.path),
            ],
            stdin=subprocess.DEVNULL,
            pass_fds=(given.incoming, given.outgoing, given.file),
            env=os.environ | self._thread_limits(),
        )

    def _fork(self, given: worker.Arguments, rows: range, callers_end: Channel) -> Process:
        from multiprocessing.popen_fork import Popen

        def serve() -> None:
            callers_end.close()
            os.environ.update(self._thread_limits())
            # A pool of threads does not survive a fork, and torch would wait for it for ever.
            if torch := sys.modules.get("torch"):
                torch.set_num_threads(self._options.worker_threads)
            worker.main(given, self._assignment(rows))

        # This readies locks, queues and proxies for the child as `Process.start` does. But that
        # would also have the interpreter wait for the worker on exit, before the env is closed.
        return Popen(multiprocessing.get_context("fork").Process(target=serve, daemon=False))
