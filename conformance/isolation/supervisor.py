"""The supervisor: times each job of a host, and leaves none of its processes behind.

It runs no code of the subject and unpickles none of its values, so it outlives whatever they do.
"""

from __future__ import annotations

import ctypes
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from vecspec.conformance.isolation import channel, processes
from vecspec.conformance.isolation.pulse import START_SECONDS, Beat, Pulse

_OUTPUT_KEPT = 3000
_TICK_SECONDS = 0.1
_ADOPTS = sys.platform == "linux"
_PR_SET_CHILD_SUBREAPER = 36


class Death(NamedTuple):
    """A job hung or crashed."""

    how: str
    beat: Beat
    output: str
    hung: bool


class _Supervised:
    """One host, from its start to its end."""

    def __init__(self, folder: Path) -> None:
        self.pulse = Pulse(folder)
        self.pulse.beat(START_SECONDS)
        self.process = subprocess.Popen(
            [*channel.command("host", sys.path), str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._inbox: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
        self._messages: dict[str, bytes] = {}
        self._output = b""
        self._seen: dict[int, psutil.Process] = {}
        for read, stream in ((self._read, self.process.stdout), (self._keep, self.process.stderr)):
            threading.Thread(target=read, args=(stream,), daemon=True).start()

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            for message in channel.receive(stream):
                self._inbox.put(message)

    def _keep(self, stream: IO[bytes]) -> None:
        with stream:
            while data := os.read(stream.fileno(), 1 << 16):
                self._output = (self._output + data)[-_OUTPUT_KEPT:]

    def run(
        self, job: bytes, timeout: float, stop: threading.Event
    ) -> tuple[dict[str, bytes], Death | None]:
        """The job's last message of each kind, and its death if it did not come to its end."""
        self._messages, self._output = {}, b""
        assert self.process.stdin is not None
        with suppress(OSError):
            channel.send(self.process.stdin, "job", job)
        hang = self._follow(timeout, stop)
        beat, death = self.pulse.last(), None
        if hang and hasattr(signal, "SIGUSR1") and beat.pid != os.getpid():
            with suppress(OSError):
                os.kill(beat.pid, signal.SIGUSR1)  # it then prints where it is
        if "done" not in self._messages and not stop.is_set():
            time.sleep(_TICK_SECONDS)  # its last words may still be on their way
            while not self._inbox.empty():
                self._take()
            code = int(self._messages.get("over", self.process.returncode or 0))
            how = hang or processes.describe_exit(code)
            death = Death(how, beat, self._output.decode(errors="replace"), bool(hang))
        self._clear_up(timeout, stop)
        return self._messages, death

    def _follow(self, timeout: float, stop: threading.Event) -> str | None:
        """Wait until the job is over, or say how it hangs."""
        last, waited, clock = None, 0.0, time.monotonic()
        while "over" not in self._messages and not stop.is_set():
            # Its workers may hold the pipes open, so only the process itself tells of its end.
            if not self._take() and not self.lives():
                break
            beat, before, clock = self.pulse.last(), clock, time.monotonic()
            # A long gap means that the whole check was suspended, which is none of the call's time.
            waited = waited + min(clock - before, 5 * _TICK_SECONDS) if beat == last else 0.0
            last, allowed = beat, max(timeout * beat.timeouts, beat.least)
            if waited > allowed:
                return f"hung: it did not return within {allowed:g} s"
        return None

    def _take(self) -> bool:
        with suppress(queue.Empty):
            kind, self._messages[kind] = self._inbox.get(timeout=_TICK_SECONDS)
            return True
        return False

    def lives(self) -> bool:
        if not _ADOPTS:
            self._seen |= processes.family()  # later, an orphan could not be traced
            return self.process.poll() is None
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.process.pid:
                    self.process.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.process.returncode is None

    def _clear_up(self, timeout: float, stop: threading.Event) -> None:
        """End what the job left. A host that ran it in place and is not as it was ends too."""
        if "begun" not in self._messages or not self.lives():
            return self.close()
        backend, imported = pickle.loads(self._messages["begun"])
        spared = {self.process.pid, *imported}.union(*map(processes.family, imported[1:]))
        if backend == "fork":
            processes.end_family(spared)
            self._follow(timeout, stop)
        elif "done" not in self._messages or processes.descendants() - spared:
            self.close()
        if "over" not in self._messages or "spent" in self._messages:
            self.close()

    def close(self) -> None:
        processes.end_family()
        for process in self._seen.values():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()


def main() -> None:
    folder, (requests, replies) = Path(sys.argv.pop()), channel.take_streams()
    if _ADOPTS:  # orphans become its children, also those with a session of their own
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    stop, host = threading.Event(), None

    def listen() -> None:
        for kind, data in channel.receive(requests):
            if kind == "stop":
                break
            jobs.put(data)
        stop.set()
        jobs.put(b"")

    threading.Thread(target=listen, daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for request in iter(jobs.get, b""):
            job, timeout = pickle.loads(request)
            if host is None or not host.lives():
                processes.end_family()
                host = _Supervised(folder)
            channel.send(replies, "outcome", pickle.dumps(host.run(job, timeout, stop)))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if host:
            host.close()
        shutil.rmtree(folder, ignore_errors=True)
