"""The runner's side of a host: starts its supervisor, hands it jobs and chooses their backend."""

from __future__ import annotations

import errno
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.isolation import channel
from vecspec.conformance.isolation.host import Request
from vecspec.conformance.isolation.pulse import Pulse
from vecspec.conformance.isolation.supervisor import Death
from vecspec.conformance.jobs import Job
from vecspec.conformance.options import Options
from vecspec.conformance.targets import Target
from vecspec.spec.program import Program
from vecspec.spec.verdicts import NotRun, Skip

INTERRUPTED = "the check was interrupted"
_ROOM = 1 << 18
"""The bytes that must be free for the probes' journals. The longest takes less than half."""
_DISK_FULL = [os.strerror(code).encode() for code in (errno.ENOSPC, errno.EDQUOT)]


@dataclass
class Outcome:
    value: Any = None
    """The last result that the job yielded."""
    raised: Skip | CannotCheck | None = None
    error: str | None = None
    """What went wrong in the kit, the adapter or the machine."""
    death: Death | None = None
    program: Program | None = None
    """The program that was running at the death."""


class Host:
    def __init__(self, target: Target, options: Options) -> None:
        self._target, self._options = target, options
        self._isolation = options.isolation
        # On macOS, the system's own libraries do not survive a fork.
        forks = sys.platform != "darwin" and hasattr(os, "fork")
        if self._isolation == "auto" and (not forks or options.traits.get("reuse_instance")):
            self._isolation = "spawn"
        if self._isolation == "fork" and not hasattr(os, "fork"):
            raise CannotCheck("this system has no fork: leave out --isolation fork")
        self._imports: tuple[str, ...] | None = None
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._stopped = False
        self.cut_short = False
        """Whether `stop` has kept a job from its end."""

    def run(self, job: Job) -> Outcome:
        """Raises `CannotCheck` if the target cannot be imported."""
        reply = self._ask(job)
        if self._stopped:
            self.cut_short = True
            return Outcome(raised=NotRun(INTERRUPTED))
        if reply is None:
            self.close()
            return Outcome(error="The process that supervises the checks was ended.")
        data, death = pickle.loads(reply)
        if full := self._full_disk(data):
            return Outcome(error=full)
        told = {kind: pickle.loads(value) for kind, value in data.items() if kind != "over"}
        if "begun" not in told:
            cause = told.get("raised") or f"importing it {death.how}\n{death.output}"
            raise CannotCheck(f"target {self._target.name}: {cause}".strip())
        self._imports = told.get("imports", self._imports)
        unfit = told["begun"][0] == "spawn" or told.get("imports", ()) is None
        if self._isolation == "auto" and unfit:
            self._isolation = "spawn"
        value, raised, error, program = map(told.get, ("value", "raised", "error", "program"))
        return Outcome(value, raised, error, death, program)

    def _ask(self, job: Job) -> bytes | None:
        options = self._options
        request = Request(
            job, self._target.location, options.settings, self._isolation, self._imports
        )
        with self._lock:
            if self._stopped:
                return None
            supervisor = self._supervisor = self._supervisor or self._start()
            assert supervisor.stdin and supervisor.stdout
            with suppress(OSError):
                timeout = min(options.timeout, job.most_seconds)
                order = pickle.dumps((pickle.dumps(request), timeout))
                channel.send(supervisor.stdin, "job", order)
        return next((reply for _, reply in channel.receive(supervisor.stdout)), None)

    def _start(self) -> subprocess.Popen[bytes]:
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="vecspec-"))
        except OSError as error:
            raise CannotCheck(f"cannot make a temporary folder: {error.strerror}") from None
        if full := self._full_disk({}):
            shutil.rmtree(self._folder, ignore_errors=True)
            raise CannotCheck(full)
        Pulse.create(self._folder)
        # The working directory goes last, so that a `random.py` in it shadows nothing.
        paths = self._target.import_paths
        return subprocess.Popen(
            [*channel.command("supervisor", paths[:-1], paths[-1:]), str(self._folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            env=_environment(self._folder),
        )

    def _full_disk(self, messages: dict[str, bytes]) -> str | None:
        """A write that fails inside a call to the subject would pass for the subject's fault."""
        try:
            with tempfile.TemporaryFile(dir=self._folder) as file:
                file.write(bytes(_ROOM))
        except OSError as error:
            where = self._folder.parent
            return f"Cannot write to {where}: {error.strerror}. Make room, or set TMPDIR."
        met = (text for text in _DISK_FULL if text in messages.get("value", b""))
        return next((f"A write failed during the check: {text.decode()}." for text in met), None)

    def stop(self) -> None:
        """From any thread: end the running job, and start no other."""
        self._stopped = True
        self._hang_up()

    def _hang_up(self) -> None:
        with self._lock, suppress(OSError, ValueError):
            if self._supervisor and self._supervisor.stdin:
                with self._supervisor.stdin as requests:
                    channel.send(requests, "stop")  # a fork of this process may hold the pipe open

    def close(self) -> None:
        """End the supervisor, which first ends all that is below it."""
        self._hang_up()
        supervisor, self._supervisor = self._supervisor, None
        if supervisor:
            with supervisor:
                pass
            shutil.rmtree(self._folder, ignore_errors=True)


def _environment(folder: Path) -> dict[str, str]:
    usual = {
        # Thread pools do not survive a fork, and probes are too small to need them.
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        # An env that jits in its constructor would compile anew for each of a hundred instances.
        "JAX_COMPILATION_CACHE_DIR": str(folder / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    return {**usual, **os.environ, "TMPDIR": str(folder), "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
