"""The lab: records runs of a closed subject, each of them once for all the clauses that need it."""

from __future__ import annotations

import functools
import hashlib
import pickle
import random
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import cloudpickle
import numpy as np

from vecspec.spec.closed.actions import Act, Actions, Script, fingerprint
from vecspec.spec.closed.forking import in_own_process
from vecspec.spec.closed.outlining import first_contact
from vecspec.spec.closed.recording import Recording
from vecspec.spec.closed.session import Outline, Session
from vecspec.spec.finding import Finding, NotExercised, SubjectRaised
from vecspec.spec.program import Reset, Step
from vecspec.spec.rig import Rig, subject_traceback
from vecspec.spec.table import tabulate
from vecspec.spec.traits import Autoreset, Traits

T = TypeVar("T")
P = ParamSpec("P")

NUM_ENVS, MAX_STEPS, TOLERANCE = 4, 2500, 1e-5
SLOW_NUM_ENVS, SLOW_MAX_STEPS = 3, 1200


@functools.lru_cache(maxsize=1)
def _read_from(folder: Path) -> dict[str, Any]:
    """What this process has read from a folder or written to it, since unpickling is slow."""
    return {}


class Lab:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.errors: list[Finding] = []
        """What the subject raised in the runs that were asked for."""
        self.seed = abs(rig.settings.seed) + 11
        self.tolerance = TOLERANCE if rig.settings.tolerance is None else rig.settings.tolerance
        self._memory = _read_from(rig.scratch) if rig.scratch else {}
        # A call that hung or crashed in the survey need not cost a second deadline.
        rig.avoid |= rig.profile.fatal_calls

    @property
    def traits(self) -> Traits:
        return self.rig.profile.traits

    @functools.cached_property
    def outline(self) -> Outline:
        """The survey has made one, unless the subject is a wrapper that takes probes."""
        if self.rig.profile.outline:
            outline: Outline = pickle.loads(self.rig.profile.outline)
            return outline
        num_envs = self.rig.settings.num_envs or NUM_ENVS
        num_envs += -num_envs % (self.traits.width_multiple or 1)
        meet = functools.partial(first_contact, self.rig, num_envs, self.seed)
        return self.recall("outline", lambda: self.apart(meet).outline)

    @property
    def max_steps(self) -> int:
        usual = SLOW_MAX_STEPS if self.traits.slow_start else MAX_STEPS
        return self.rig.settings.max_steps or usual

    @property
    def rows(self) -> range:
        return range(self.outline.num_envs * self.outline.team)

    @functools.cached_property
    def actions(self) -> Actions:
        space, seed = self.outline.spaces.single_action, self.rig.settings.seed
        return self.recall("actions", lambda: Actions(space, seed))

    @property
    def tends(self) -> bool:
        """Whether the kit has to restart the rows that end, and can."""
        return self.traits.autoreset is Autoreset.DISABLED and bool(self.traits.partial_reset)

    @property
    def stops(self) -> bool:
        """Whether a run is over when a row ends, because nothing can restart that row alone."""
        return self.traits.autoreset is Autoreset.DISABLED and not self.tends

    def team_of(self, row: int) -> tuple[int, ...]:
        first = row - row % self.outline.team
        return tuple(range(first, first + self.outline.team))

    def recall(self, key: object, compute: Callable[[], T]) -> T:
        """Compute a value once, for this process and for those of the other clauses."""
        name = hashlib.sha256(repr(key).encode()).hexdigest()
        path = self.rig.scratch and self.rig.scratch / f"closed-{name}"
        if name not in self._memory and path and path.exists():
            self._memory[name] = pickle.loads(path.read_bytes())
        elif name not in self._memory:
            self._memory[name] = compute()
            if path:
                partly = path.with_suffix(".part")
                partly.write_bytes(cloudpickle.dumps(self._memory[name]))
                partly.replace(path)
        value: T = self._memory[name]
        return value

    def once(self, key: str, compute: Callable[[], T], owner: bool = False) -> T:
        """As `recall`, for calls that may hang or crash. Only their own clause tries them again."""
        begun = self.recall((key, "begun"), lambda: self.rig.clause) != self.rig.clause

        def unless_fatal() -> T:
            if begun and not owner:
                raise NotExercised("another fault got in the way")
            return compute()

        return self.recall(key, unless_fatal)

    def using(
        self, work: Callable[[Session], T], num_envs: int | None = None, scramble: int = 0
    ) -> tuple[T | None, Recording]:
        """Do some work on a new instance. An error of the subject is left in the recording."""
        session = Session(self.rig, self.outline, num_envs or self.outline.num_envs)

        def run() -> tuple[T | None, Recording]:
            seed_global_generators(scramble)
            result, orderly, recording = None, False, session.recording
            try:
                session.start()
                result, orderly = work(session), True
            except SubjectRaised as raised:
                lines = [*recording.lines(len(recording.frames) - 1), (raised.label, [])]
                table, detail = tabulate(lines, len(lines) - 1), subject_traceback(raised.error)
                if raised.in_adapter:
                    raise
                recording.failed_call = raised.label
                recording.error = Finding(session.blamed, f"{raised}.", table, None, detail, True)
            finally:
                session.finish(orderly)
            return result, recording

        return self.apart(run)

    def apart(self, work: Callable[[], T]) -> T:
        """Do work that starts the simulator: in a process of its own, if it can start only once."""
        return in_own_process(work) if self.traits.single_instance else work()

    def record(
        self,
        key: object,
        drive: Callable[[Session], object],
        num_envs: int | None = None,
        scramble: int | None = None,
    ) -> Recording:
        """A run that may have been cut short by an error. Equal keys give the same run."""
        place = (key, num_envs or self.outline.num_envs)
        # A simulator that draws from a global generator must not find it where it was last time.
        state = zlib.crc32(repr(place).encode()) if scramble is None else scramble
        return self.recall(place, lambda: self.using(drive, num_envs, state)[1])

    def complete(self, recording: Recording) -> Recording:
        """Report the error that cut a run short, and give up the check that needed the run."""
        if recording.error is None:
            return recording
        stepping = recording.failed_call == str(Step())
        # With a policy, other actions than its own may well be illegal.
        if not (stepping and self.rig.settings.policy):
            self.errors.append(recording.error)
        raise NotExercised(f"a call failed first: {recording.error.message}")

    def attempt(
        self,
        script: Script,
        num_envs: int | None = None,
        tag: str = "",
        scramble: int | None = None,
    ) -> Recording:
        """The run of a script that the subject may refuse. A `tag` asks for a run of its own."""

        def drive(session: Session) -> None:
            session.audits, session.overwrites = tag == "audited", tag == "overwritten"
            session.waits = tag == "awaited"
            self.perform(session, script)

        return self.record((fingerprint(script), tag), drive, num_envs, scramble)

    def play(self, script: Script, num_envs: int | None = None, tag: str = "") -> Recording:
        return self.complete(self.attempt(script, num_envs, tag))

    def perform(self, session: Session, script: Script) -> None:
        """Make the calls, up to a step that would take a row past its end."""
        waiting: set[int] = set()
        for call in script:
            if isinstance(call, Act) and waiting and self.traits.autoreset is Autoreset.DISABLED:
                return
            frame = session.do(call)
            if isinstance(call, Reset):
                waiting -= set(waiting if call.rows is None else call.rows)
            elif not call.tended:
                waiting = set(frame.ended)

    def steps(self, count: int, variant: int = 0, rows: Any = None, first: int = 1) -> Script:
        """Steps with random actions. `rows` says whose actions each row takes."""
        ticks, rows = range(first, first + count), self.rows if rows is None else rows
        return [self.actions.act(rows, tick, variant, self.tends) for tick in ticks]


def shared(fact: Callable[Concatenate[Lab, P], T]) -> Callable[Concatenate[Lab, P], T]:
    """Work a fact out once for each subject."""

    @functools.wraps(fact)
    def recalled(lab: Lab, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        def compute() -> tuple[T, list[Finding]]:
            known = len(lab.errors)
            return fact(lab, *arguments, **keywords), lab.errors[known:]

        key = (fact.__module__, fact.__qualname__, arguments, keywords)
        value, errors = lab.recall(key, compute)
        lab.errors += [error for error in errors if error not in lab.errors]
        return value

    return recalled


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
