"""The caller's handle on one worker process."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
from typing import Any

from vecspec.reference.engine import mailbox
from vecspec.reference.engine.errors import Failure, WorkerDied, name_rows
from vecspec.reference.engine.runner import NO_ROW
from vecspec.reference.engine.worker import Arguments

# Ctrl-C reaches the whole process group, and is the caller's to handle.
_PROGRAM = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "numbers = list(map(int, sys.argv[1].split())); sys.path[:] = sys.argv[2:]; "
    "from vecspec.reference.engine.worker import main; main(*numbers)"
)
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class WorkerProcess:
    """Starts a fresh interpreter for `rows`, without waiting for it.

    `busy` is true while an answer is owed. `torn` is true while a message is half sent or half
    read, which outlasts a call only if the call was interrupted.
    """

    def __init__(
        self, rows: range, file: int, links: memoryview, index: int, *, spin: bool, threads: int
    ) -> None:
        link = links[index * mailbox.LINK_BYTES :][: mailbox.LINK_BYTES]
        self.rows, self.cursor = rows, mailbox.link_cursor(link)
        self.cursor[0] = NO_ROW
        self.busy = self.torn = False
        worker_reads, caller_writes = os.pipe()
        caller_reads, worker_writes = os.pipe()
        self.channel = mailbox.open_channel(
            caller_reads, caller_writes, link, caller=True, spin=spin, mail=mailbox.SUPPORTED
        )
        numbers = Arguments(
            incoming=worker_reads,
            outgoing=worker_writes,
            file=file,
            link_offset=index * mailbox.LINK_BYTES,
            buffers_offset=len(links),
            caller=os.getpid(),
            spin=int(spin),
            mail=int(mailbox.SUPPORTED),
            tied=int(threading.current_thread() is threading.main_thread()),
        )
        try:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    *["-O"] * sys.flags.optimize,
                    *["-P", "-c", _PROGRAM, " ".join(map(str, numbers))],
                    *map(str, sys.path),
                ],
                stdin=subprocess.DEVNULL,
                pass_fds=(worker_reads, worker_writes, file),
                env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads)),
            )
        except BaseException:
            self.channel.close()
            raise
        finally:
            os.close(worker_reads)
            os.close(worker_writes)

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
        if not payload:
            return None
        result = pickle.loads(payload)
        if type(result) is Failure:
            raise result.as_error()
        return result

    def mend(self) -> bool:
        """Find out where an interrupt left the conversation. Returns whether it can go on."""
        if self.torn and (owed := self.channel.reply_owed()) is not None:
            self.busy, self.torn = owed, False
        return not self.torn

    def describe(self) -> str:
        """Name this worker by its rows."""
        return f"the worker for {name_rows(self.rows)} (pid {self.process.pid})"

    def whereabouts(self) -> str:
        """Say which row was running, as far as is known."""
        row = self.cursor[0]
        return f"; the last row to run was row {row}" if row in self.rows else ""

    def death(self) -> WorkerDied:
        """Build the error for a worker that has gone."""
        code = self.end(grace=1.0)
        how = f"exit code {code}"
        if code < 0:
            names = {member.value: member.name for member in signal.Signals}
            how = f"signal {-code} ({names.get(-code, 'unnamed')}, exit code {code})"
        return WorkerDied(
            f"{self.describe()} died with {how}{self.whereabouts()}. Its rows are lost, so build "
            "a new env; num_workers=0 runs the rows in this process, where a debugger sees them"
        )

    def end(self, grace: float) -> int:
        """Give the process `grace` seconds to exit, then kill it. Returns its exit code."""
        try:
            return self.process.wait(max(grace, 0))
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()
