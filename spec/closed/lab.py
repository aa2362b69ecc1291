"""The protocols that relations are written to. `conformance/driving/closed/` implements them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from vecspec.spec.bench import Instance, Rig
from vecspec.spec.closed.actions import Act, Actions, Script, fingerprint
from vecspec.spec.closed.recording import Frame, Recording
from vecspec.spec.program import Reset, Step
from vecspec.spec.subject import DeclaredSpaces
from vecspec.spec.traits import Autoreset, Traits
from vecspec.spec.verdicts import Basis, Blocked, Finding

T = TypeVar("T")
P = ParamSpec("P")


@dataclass(frozen=True)
class Outline:
    """What a first instance showed: all that it takes to drive another."""

    num_envs: int
    spaces: DeclaredSpaces
    like: Any
    """One observation, for its structure."""
    team: int = 1
    """The rows that each of the `num_envs` gives. They are the agents of one game."""
    tensor_actions: bool = False
    workers: bool = False
    """It has processes of its own."""


@dataclass(frozen=True)
class Allowance:
    """What the runs of a subject may cost."""

    num_envs: int
    widths: tuple[int, ...]
    """Other values of `num_envs` to try."""
    trials: int
    """The most instances for trials of one sort, such as masks, or rows to watch."""
    least_steps: int
    max_steps: int
    """The steps in which an episode must end."""
    past_end: int
    """The most steps after the first ending."""
    whole: int
    """A run of up to this many calls is replayed whole. Of a longer one, most take the opening."""
    far: int
    """The most calls of a replay that only goes on for the sake of a time limit."""


class Session(Instance, Protocol):
    """An instance of a closed subject, driven call by call and recorded."""

    recording: Recording
    opening: Script
    next_step: Act
    """What `begin` does, and what `actions` gives."""
    observations: Any
    """The latest batch of observations, as the subject returned it."""
    audits: bool
    """Look at the subject's own objects as well."""
    waits: bool
    """Read each call's results a second time, once all pending work is done."""
    overwrites: bool
    """Write over each call's arguments and results, once they are recorded."""

    def do(self, call: Reset | Act) -> Frame: ...

    def attributes(self) -> dict[str, Any]:
        """A copy of each array that the subject holds with a line for each row, by its name."""

    def declared_limit(self, in_steps: bool) -> int | None:
        """The time limit, if the subject holds one under a name that libraries give it.

        `in_steps`: only one that is sure to count the caller's steps.
        """

    def batch(self, rows: Any) -> Any:
        """One action for each row, stacked as the subject takes them."""


class Lab(Protocol):
    """Records runs of a closed subject, each of them once for all the clauses that need it."""

    rig: Rig
    seed: int
    tolerance: float
    basis: Basis
    """What the verdict will rest on. A relation that falls back on less says so here."""
    errors: list[Finding]
    """What the subject raised in the runs that were asked for."""

    @property
    def outline(self) -> Outline: ...

    @property
    def allowance(self) -> Allowance: ...

    def using(
        self, work: Callable[[Session], T], num_envs: int | None = None, scramble: int = 0
    ) -> tuple[T | None, Recording]:
        """Do some work on a new instance. An error of the subject is left in the recording."""

    def another(self) -> AbstractContextManager[Session]:
        """A second instance beside the one in use. Its construction is this clause's matter."""

    def apart(self, work: Callable[[], T]) -> T:
        """Do work that starts the simulator: in a process of its own, if it can start only once."""

    def record(
        self,
        key: object,
        drive: Callable[[Session], object],
        num_envs: int | None = None,
        scramble: int | None = None,
    ) -> Recording:
        """A run that may have been cut short by an error. Equal keys give the same run."""

    @property
    def traits(self) -> Traits:
        return self.rig.profile.traits

    @property
    def edition(self) -> int:
        return self.rig.profile.edition

    @property
    def has_one_width(self) -> bool:
        return bool(self.rig.settings.num_envs or self.traits.reuse_instance)

    @property
    def rows(self) -> range:
        return range(self.outline.num_envs * self.outline.team)

    @property
    def actions(self) -> Actions:
        space, seed = self.outline.spaces.single_action, self.rig.settings.seed
        return self.rig.recall("actions", lambda: Actions(space, seed))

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

    def complete(self, recording: Recording) -> Recording:
        """Report the error that cut a run short, and give up the check that needed the run."""
        if recording.error is None:
            return recording
        stepping = recording.failed_call == str(Step())
        # With a policy, other actions than its own may well be illegal.
        if not (stepping and self.rig.settings.policy):
            self.errors.append(recording.error)
        raise Blocked(f"a call failed first: {recording.error.message}")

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
        value, errors = lab.rig.recall(key, compute)
        lab.errors += [error for error in errors if error not in lab.errors]
        return value

    return recalled
