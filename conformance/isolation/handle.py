"""The runner's side of a host process: starts it, hands it jobs and ends it."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.isolation.child import Outcome, describe_exit
from vecspec.conformance.jobs import Job
from vecspec.conformance.targets import Target
from vecspec.spec.bench import Settings

START_SECONDS = 60.0
"""The least time that a target gets for its imports."""

# The working directory goes last, so that a `random.py` in it cannot shadow the kit's imports.
_START = (
    "import sys; first, last = {!r}, {!r}; "
    "sys.path[:] = [*first, *(p for p in sys.path if p not in first), *last]; "
    "from vecspec.conformance.isolation.host import main; main()"
)


class Host:
    def __init__(self, target: Target, settings: Settings, timeout: float) -> None:
        self._target, self._settings, self._timeout = target, settings, timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._stopped = threading.Lock(), False

    def run(self, job: Job) -> Outcome:
        if self._process is None:
            self._start()
        try:
            self._pipe.send(job)
            outcome: Outcome = self._pipe.recv()
        except (EOFError, OSError):
            lost = self._lost("the process that runs the checks")
            self.close()
            return Outcome(error=lost)
        return outcome

    def _start(self) -> None:
        paths = list(self._target.import_paths)
        with self._lock:
            if self._stopped:
                raise KeyboardInterrupt
            self._socket, theirs = socket.socketpair()
            self._pipe = Connection(os.dup(self._socket.fileno()))
            self._folder = Path(tempfile.mkdtemp(prefix="vecspec-"))
            with theirs, open(self._folder / "output", "wb") as output:
                code = _START.format(paths[:-1], paths[-1:])
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", code, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                    env=self._environment(),
                )
        problem = self._greet()
        if problem is not None:
            self.close()
            raise CannotCheck(f"target {self._target.name}: {problem}")

    def _environment(self) -> dict[str, str]:
        # Thread pools do not survive a fork, and probes are too small to need them.
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        forced = {"TMPDIR": str(self._folder), "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
        return {**threads, **os.environ, **forced}

    def _greet(self) -> Any:
        patience = max(self._timeout, START_SECONDS)
        try:
            self._pipe.send((self._target.location, self._settings))
            if not self._pipe.poll(patience):
                return f"importing it did not finish within {patience:g} s"
            return self._pipe.recv()
        except (EOFError, OSError):
            return self._lost("importing it")

    def _lost(self, what: str) -> str:
        if self._stopped:
            raise KeyboardInterrupt
        assert self._process is not None
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        with open(self._folder / "output", "rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - 3000))
            last = output.read().decode(errors="replace")
        return f"{what} {describe_exit(self._process.returncode or 0)}\n{last}".strip()

    def stop(self) -> None:
        """From any thread: make the running job end, and start no other."""
        with self._lock:
            self._stopped = True
            if self._process is not None:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """End the host. It sees the hang-up, and ends its child and then itself."""
        with self._lock:
            process, self._process = self._process, None
            if process is None:
                return
            self._pipe.close()
            self._socket.close()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)
