"""Runs one job in a forked child under a deadline, and leaves none of its processes behind."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from vecspec.conformance.driving.rig import Monitor, Rig
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.isolation import fork_server
from vecspec.conformance.isolation.pulse import Beat, Pulse
from vecspec.conformance.isolation.store import Store
from vecspec.conformance.jobs import Job
from vecspec.spec.bench import Settings, Source
from vecspec.spec.program import Program
from vecspec.spec.verdicts import Skip, SubjectRaised

_OUTPUT_KEPT = 3000
_KIT_SECONDS = 120.0
"""The least time that the kit's own code gets between two calls to the subject."""


@dataclass(frozen=True)
class Death:
    """A child hung or crashed."""

    how: str
    beat: Beat
    program: Program | None
    output: str
    hung: bool


@dataclass
class Outcome:
    value: Any = None
    """The last result that the job yielded."""
    raised: Skip | CannotCheck | None = None
    error: str | None = None
    """The traceback of an error in the kit or the adapter."""
    death: Death | None = None
    imported: list[str] = field(default_factory=list)


class Orphaned(BaseException):
    """The process that asked for the job is gone, or has hung up."""


class _Reporter(Monitor):
    def __init__(self, pulse: Pulse, pipe: Connection) -> None:
        self._pulse, self._pipe = pulse, pipe

    def running(self, program: Program | None) -> None:
        self._pipe.send(("program", program))

    def calling(self, label: str, tick: int, blame: str) -> None:
        self._pulse.beat(label, tick, blame)


def run_in_child(job: Job, source: Source, settings: Settings, asker: Connection) -> Outcome:
    pulse = Pulse()
    results, child_results = multiprocessing.Pipe(duplex=False)
    output, child_output = os.pipe()
    sys.stdout.flush()
    sys.stderr.flush()
    pid = os.fork()
    if pid == 0:
        try:
            for unused in (asker, results):
                unused.close()
            os.setpgid(0, 0)
            os.dup2(child_output, 1)
            os.dup2(child_output, 2)
            reporter = _Reporter(pulse, child_results)
            rig = Rig(source, job.profile, settings, reporter, job.avoid, job.clause)
            rig.store = Store(Path(tempfile.gettempdir()))  # the host has one of its own
            _work(job, rig, child_results)
        finally:
            os._exit(0)  # no finaliser of the subject gets the chance to hang
    child_results.close()
    os.close(child_output)
    try:
        return _Watch(pid, job.timeout, pulse, results, output).follow(asker)
    finally:
        _end_all(pid)
        results.close()
        os.close(output)


def _work(job: Job, rig: Rig, pipe: Connection) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # shows where a hung subject is
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    fork_server.hasten()
    random.seed()
    np.random.seed()  # a fork would otherwise repeat the host's stream in every job
    known, me, outcome = set(sys.modules), os.getpid(), Outcome()
    try:
        for value in job.work(rig, *job.arguments):
            pipe.send(("value", value))
    except (Skip, CannotCheck) as error:
        outcome.raised = error
    except BaseException as error:
        shown = error.error if isinstance(error, SubjectRaised) else error
        outcome.error = "".join(traceback.format_exception(shown))[-6000:]
    outcome.imported = [name for name in sys.modules if name not in known]
    if os.getpid() == me:
        pipe.send(("done", outcome))
        signal.pause()  # while this process lives, all of its descendants can be found


class _Watch:
    def __init__(
        self, pid: int, timeout: float, pulse: Pulse, results: Connection, output: int
    ) -> None:
        self._pid, self._timeout, self._pulse = pid, timeout, pulse
        self._results, self._output = results, output
        self._sources: list[Any] = [results, output]
        self._messages: dict[str, Any] = {}
        self._tail = b""

    def follow(self, asker: Connection) -> Outcome:
        while "done" not in self._messages:
            if asker in self._read(0.1, asker):
                raise Orphaned
            # Its workers may hold the pipes open, so only the process itself tells of its end.
            ended, status = os.waitpid(self._pid, os.WNOHANG)
            beat = self._pulse.last()
            allowed = self._timeout if beat.label else max(self._timeout, _KIT_SECONDS)
            if ended:
                return self._died(describe_exit(os.waitstatus_to_exitcode(status)), beat)
            if time.monotonic() - beat.time > allowed and "done" not in self._messages:
                os.kill(self._pid, signal.SIGUSR1)
                return self._died(f"hung: it did not return within {allowed:g} s", beat, hung=True)
        outcome: Outcome = self._messages["done"]
        outcome.value = self._messages.get("value")
        return outcome

    def _read(self, seconds: float, *others: Connection) -> list[Any]:
        ready = wait([*self._sources, *others], seconds)
        if self._output in ready:
            data = os.read(self._output, 1 << 16)
            self._tail = (self._tail + data)[-_OUTPUT_KEPT:]
            if not data:
                self._sources.remove(self._output)
        if self._results in ready:
            try:
                kind, content = self._results.recv()
                self._messages[kind] = content
            except (EOFError, OSError):
                self._sources.remove(self._results)
        return ready

    def _died(self, how: str, beat: Beat, hung: bool = False) -> Outcome:
        deadline = time.monotonic() + 1
        while self._sources and self._read(0.1) and time.monotonic() < deadline:
            pass
        output = self._tail.decode(errors="replace")
        death = Death(how, beat, self._messages.get("program"), output, hung)
        return Outcome(self._messages.get("value"), death=death)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"ended the process with exit code {code}"
    with suppress(ValueError):
        return f"crashed the process with {signal.Signals(-code).name}"
    return f"crashed the process with signal {-code}"


def _end_all(pid: int) -> None:
    """End a child and all that it started, its own process groups included."""
    family: list[psutil.Process] = []
    with suppress(psutil.Error):
        family = psutil.Process(pid).children(recursive=True)
    # A resource tracker ignores SIGTERM, and removes the shared memory once the others are gone.
    with suppress(OSError):
        os.killpg(pid, signal.SIGTERM)
    with suppress(OSError):
        if not os.waitpid(pid, os.WNOHANG)[0]:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    deadline = time.monotonic() + 0.5
    while any(map(_runs, family)) and time.monotonic() < deadline:
        time.sleep(0.01)
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()


def _runs(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False
