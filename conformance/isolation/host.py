"""The host: a fresh interpreter that imports one target, and runs its jobs by one of two backends.

With `fork`, each job runs in a fork, so the host never holds a simulator. With `spawn`, the host
runs the jobs itself, and is replaced when one of them has killed it or left something behind.
"""

from __future__ import annotations

import gc
import importlib
import os
import pickle
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from vecspec.conformance.driving.rig import Monitor, Rig
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.isolation import channel, forking, interpreter, processes
from vecspec.conformance.isolation.pulse import FIRST_CALL_SECONDS, KIT_SECONDS, WARM_UP, Pulse
from vecspec.conformance.isolation.store import Store
from vecspec.conformance.jobs import Job
from vecspec.conformance.loading import load_source
from vecspec.conformance.registry import registry
from vecspec.spec.bench import Settings, Source
from vecspec.spec.clause import blame_in
from vecspec.spec.program import Program
from vecspec.spec.verdicts import CONSTRUCTION, Avoided, Skip, SubjectRaised

_WARM_UP_SECONDS = 5.0


@dataclass(frozen=True)
class Request:
    job: Job
    location: str
    settings: Settings
    isolation: str
    imports: tuple[str, ...] | None
    """What the first whole job imported, if there was one and a fork may inherit it."""


class _Reporter(Monitor):
    def __init__(
        self, pulse: Pulse, source: Source, messages: IO[bytes] | None = None, cold: bool = True
    ) -> None:
        self._pulse, self._source, self._messages, self._cold = pulse, source, messages, cold
        self._untried = (
            {CONSTRUCTION, "reset", "step"} if cold and source.takes == "num_envs" else set()
        )
        self.warm_up = 0.0
        """The seconds that a simulator's first calls of each kind have taken."""
        self._begun: float | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reporter, (self._pulse, self._source)

    def tell(self, kind: str, value: object = None) -> None:
        if self._messages:
            channel.send(self._messages, kind, pickle.dumps(value))

    def running(self, program: Program | None) -> None:
        self.tell("program", program)

    def calling(self, label: str, tick: int, blame: str) -> None:
        first = {kind for kind in self._untried if label.startswith(kind)}
        self._untried -= first
        if self._begun is not None:
            self.warm_up += processes.own_time() - self._begun
        self._begun = processes.own_time() if first else None
        least = FIRST_CALL_SECONDS * self._cold if label else KIT_SECONDS
        self._pulse.beat(least, tick, label, blame, WARM_UP if first or self._source.kept else 1)
        self._cold = self._cold and not label


class _Host:
    def __init__(self, first: Request, folder: Path, messages: IO[bytes]) -> None:
        self._folder, self._messages = folder, messages
        self._pulse = Pulse(folder)
        interpreter.prepare(self._pulse.go_on)
        blame_in(first.job.profile.edition)  # or each fork would collect the clauses for itself
        registry()
        self._state = interpreter.State()
        self._source = load_source(first.location, first.settings.device)
        self._state.keep_metadata()
        defaults = self._source.defaults.items()
        unset = {name: v for name, v in defaults if getattr(first.settings, name) is None}
        self._settings = replace(first.settings, **unset)
        self._imported = [os.getpid(), *processes.family()]
        self._forks, self._warm = first.isolation != "spawn", False
        if first.isolation == "auto":
            self._forks = first.settings.device == "cpu" and not self._state.unfit_to_fork()
        elif self._forks and interpreter.cuda_started():
            raise CannotCheck(
                "importing it starts CUDA, which a fork cannot use. Leave out --isolation fork"
            )

    def serve(self, request: Request) -> None:
        self._pulse.beat(KIT_SECONDS)
        self._forks &= request.isolation != "spawn"
        forking.fresh_interpreters = not self._forks
        if self._forks and not self._warm and request.imports is not None:
            self._preload(request.imports)
        reporter = _Reporter(self._pulse, self._source, self._messages, cold=not self._warm)
        reporter.tell("begun", ("fork" if self._forks else "spawn", self._imported))
        code = (
            self._in_fork(request, reporter) if self._forks else self._in_place(request, reporter)
        )
        channel.send(self._messages, "over", b"%d" % code)

    def _preload(self, names: tuple[str, ...]) -> None:
        """Import what the first job did, so that the others need not."""
        for name in names:
            if name.count(".") < 2 or name.startswith("vecspec."):
                with suppress(Exception, SystemExit):
                    importlib.import_module(name)
        gc.freeze()  # or each fork, and each worker that it forks, walks and copies all of it
        self._warm = True

    def _in_fork(self, request: Request, reporter: _Reporter) -> int:
        sys.stdout.flush()
        sys.stderr.flush()
        if pid := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        try:
            os.setpgid(0, 0)  # a subject may signal its whole group
            before = None if self._warm else (set(sys.modules), interpreter.State())
            if self._work(request.job, reporter) and before:
                known, state = before
                imports = tuple(name for name in list(sys.modules) if name not in known)
                # What it has kept, or loaded in its first calls, would die with each fork.
                costly = self._source.kept or reporter.warm_up > _WARM_UP_SECONDS
                unfit = costly or state.unfit_to_fork()
                reporter.tell("imports", None if unfit else imports)
        finally:
            os._exit(0)  # no finaliser of the subject gets the chance to hang

    def _in_place(self, request: Request, reporter: _Reporter) -> int:
        if not self._work(request.job, reporter) or not self._state.restore():
            reporter.tell("spent")
        if not self._warm:
            gc.freeze()
        self._warm = True
        return 0

    def _work(self, job: Job, reporter: _Reporter) -> bool:
        """Run a job. False means that it has asked for a new process."""
        interpreter.reseed()
        rig = Rig(self._source, job.profile, self._settings, reporter, job.avoid, job.clause)
        rig.store = Store(self._folder)
        me, usable = os.getpid(), True
        try:
            if self._settings.device == "cuda":
                interpreter.require_cuda()
            for value in job.work(rig, *job.arguments):
                reporter.tell("value", value)
        except (Skip, CannotCheck) as error:
            reporter.tell("raised", error)
            usable = not isinstance(error, Avoided)
        except BaseException as error:
            shown = error.error if isinstance(error, SubjectRaised) else error
            reporter.tell("error", "".join(traceback.format_exception(shown))[-6000:])
        if os.getpid() != me:  # a fork of the subject's has returned into the kit
            os._exit(0)
        reporter.tell("done")
        return usable


def main() -> None:
    folder, (requests, messages) = Path(sys.argv.pop()), channel.take_streams()
    host = None
    for _, data in channel.receive(requests):
        request = pickle.loads(data)
        try:
            host = host or _Host(request, folder, messages)
        except CannotCheck as error:
            channel.send(messages, "raised", pickle.dumps(error))
            break
        host.serve(request)
    os._exit(0)
