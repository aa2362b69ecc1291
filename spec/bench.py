"""The protocols that checks on probes are written to. `conformance/driving/` implements them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol, TypeAlias, TypeVar

from vecspec.spec.asynchronous.flight import Astray, Flight
from vecspec.spec.blame import Channel, Situations
from vecspec.spec.clause import EDITION, Witness
from vecspec.spec.judge import Judge
from vecspec.spec.loop.summary import Summary
from vecspec.spec.model import RowResult
from vecspec.spec.probes.counters import Probe, State
from vecspec.spec.probes.gymnasium_env import Entry, ProbeEnv
from vecspec.spec.probes.layouts import Layout
from vecspec.spec.probes.mishaps import Orders
from vecspec.spec.probes.teams import Leaves, Path, Team
from vecspec.spec.program import Call, Program
from vecspec.spec.subject import Output, Subject
from vecspec.spec.teams.model import TeamModel
from vecspec.spec.traits import Autoreset, Traits
from vecspec.spec.verdicts import Divergence, Line, SubjectRaised

T = TypeVar("T")
TensorDict: TypeAlias = Any


class Source(Protocol):
    """Builds instances of one subject."""

    @property
    def takes(self) -> str:
        """The first parameter of the user's function: `num_envs`, or the kind of `env_fns`."""

    @property
    def kept(self) -> dict[int, Subject]:
        """The closed instances that this process does not build again, by their `num_envs`."""

    @property
    def takes_device(self) -> bool: ...

    @property
    def takes_seed(self) -> bool: ...

    @property
    def is_loop(self) -> bool:
        """Then it `takes` either `envs` or `env_fns`."""

    @property
    def traits(self) -> Mapping[str, Any]:
        """What a built-in loop declares."""

    def call(self, rows: Any, **keywords: Any) -> Any:
        """What the user's function returns."""

    def build(self, rows: Any, **keywords: Any) -> Subject:
        """The same, behind its adapter."""

    def with_batch_size(self, size: int) -> Source | None:
        """The same with this `batch_size`, if the user's function has that parameter."""

    def load(self, name: str) -> Any:
        """The object that `FILE.py:NAME` or `package.module:NAME` names."""


@dataclass(frozen=True)
class Settings:
    """The user's options that reach the checks. `None` leaves the choice to the check."""

    seed: int = 0
    device: str = "cpu"
    against: str | None = None
    tolerance: float | None = None
    num_envs: int | None = None
    max_steps: int | None = None
    policy: str | None = None


@dataclass(frozen=True)
class Profile:
    """What a survey found out about a subject."""

    declared: Traits = field(default_factory=Traits)
    traits: Traits = field(default_factory=Traits)
    """The declared traits with the open ones settled, and the autoreset mode that is real."""
    observation: Layout = "stamp"
    action: Layout = "control"
    """The plainest layouts that the subject accepts."""
    observed_mode: Autoreset | None = None
    """The autoreset mode that every row was seen to follow, if there is one."""
    ignores_mask: bool = False
    seeded_globally: tuple[str, ...] = ()
    """The global generators that it draws from and does not seed, so that the kit does."""
    notes: tuple[str, ...] = ()
    libraries: tuple[tuple[str, str], ...] = ()
    """The name and version of each library that the subject is made of."""
    outline: bytes = b""
    """A closed subject's `Outline`, pickled, since its spaces may be of classes of its own."""
    summary: Summary | None = None
    """What a training loop's runs showed, unless it hung or crashed in them."""
    fatal_calls: frozenset[str] = frozenset()
    """The clauses whose calls hung or crashed in the survey of a closed subject."""
    start_seconds: float = 0.0
    """What it took to build and reset three rows."""
    workers_per_row: float = 0.0
    edition: int = EDITION

    @property
    def plain(self) -> Probe:
        """A probe that has nothing unusual for this subject."""
        size = self.traits.reward_size
        return Probe(observation=self.observation, action=self.action, reward_size=size)


class Rig(Protocol):
    """One subject: its constructor, what is known of it, and the guard around each call to it."""

    source: Source
    profile: Profile
    settings: Settings
    clause: str
    """The clause that is being checked, if any."""

    def calling(self, label: str, tick: int = -1, blame: str = "") -> AbstractContextManager[None]:
        """Call the subject under the deadline. What it raises becomes `SubjectRaised`.

        A hang or a crash is reported under `blame`, or else under the clause being checked.
        """

    def attempt(
        self, label: str, call: Callable[[], object], blame: str = ""
    ) -> BaseException | None:
        """Make a call that the subject may refuse, and return what it raised."""

    def recall(self, key: object, compute: Callable[[], T]) -> T:
        """Compute a value once for all the checks of this subject. Keys go by their `repr`."""

    def watch_processes(self) -> Callable[[], int]:
        """A function that counts the processes begun from now on that do not end by themselves."""


class Instance(Protocol):
    """What the user's function has built. Its calls raise `SubjectRaised` if the subject does."""

    subject: Subject
    width: int

    def begin(self) -> None:
        """Bring it into use with ordinary calls."""

    def actions(self, width: int | None = None) -> Any:
        """Actions for a next step, for the whole batch or for another number of rows."""

    def chooses_by_number(self) -> bool:
        """Make a masked reset, and say whether the library takes row numbers in place of a mask."""

    def attempt(
        self, label: str, call: Callable[[], object], blame: str = ""
    ) -> BaseException | None:
        """As the rig's, and the call is shown with a failure."""

    def close(self) -> None: ...

    def close_under(self, blamed: str) -> None:
        """Close it where this clause answers for a hang."""


@dataclass
class Record:
    """One call, and what came of it."""

    call: Call
    results: list[RowResult | None]
    visited: list[list[State]]
    """The states that each sub-env went through, by its own account."""
    states: list[State]
    output: Output | None
    copied: dict[str, Any]
    """The output's contents, as they were when the call returned."""
    inputs: list[Any]


class Run(Instance, Protocol):
    """An instance on counters, driven call by call and judged as it goes."""

    probes: tuple[Probe, ...]
    records: list[Record]
    judge: Judge
    situations: Situations
    """Those of the latest call."""
    raised: SubjectRaised | None
    finished: bool
    """It made every call of a program, and the model kept track of it."""

    def play(self, call: Call) -> Record:
        """Make a call as it stands, even one that the subject does not claim."""

    def venture(self, call: Call, blame: str) -> Record | None:
        """The same, where it may raise, which gives `None`. `blame` answers for a hang."""

    def read(self, output: Output, width: int) -> list[RowResult]:
        """The rows of an output that a check got by hand."""

    def entries(self) -> list[Entry]:
        """What the sub-envs have written in the journal since this was last asked."""

    def check_kept(self, records: list[Record]) -> None:
        """Have the judge note a returned value that is no longer what it was."""

    def program(self) -> Program:
        """The calls so far, with the one that raised."""

    def lines(self) -> list[Line]: ...


@dataclass(frozen=True)
class Rollout:
    data: TensorDict
    starts: list[list[Leaves]]
    """For each step that the model takes, the state of each row that it starts from."""
    outcomes: list[list[Leaves]]


class TeamRun(Protocol):
    """An instance of a TensorDict subject on teams, driven call by call beside their model."""

    rig: Rig
    subject: Subject
    teams: tuple[Team, ...]
    env: Any
    state: TensorDict
    model: TeamModel
    tick: int
    returned: list[tuple[str, TensorDict]]
    """Each TensorDict that a call has returned, with a name for it."""
    lines: list[Line]
    divergence: Divergence | None
    """The first. Its tick counts `lines`."""

    def calling(self, label: str) -> AbstractContextManager[None]:
        """As the rig's, and the call is shown with a failure."""

    def attempt(self, label: str, call: Callable[[], object]) -> BaseException | None: ...

    def reset(self, masks: Mapping[Path, Any] | None = None, state: Any = None) -> TensorDict:
        """`masks` gives some groups a mask each, with the row first and no trailing dimension."""

    def masked(self, masks: Mapping[Path, Any], state: Any = None) -> tuple[Any, list[Leaves]]:
        """`state`, or a copy of the last one, with these masks in it, and the masks of each row."""

    def acted(self, state: Any = None) -> TensorDict:
        """The state, with the actions of the next step."""

    def step(self, given: Any = None) -> TensorDict:
        """Step, and promote the results to be the state, as `step_mdp` does."""

    def step_and_maybe_reset(self, given: Any = None) -> tuple[TensorDict, TensorDict]: ...

    def rollout(self, length: int, *, stop: bool) -> Rollout:
        """A rollout from a reset, and what the model makes of it. The caller compares the two."""

    def steps_of(self, rollout: Rollout) -> list[list[Leaves]]:
        """The leaves of each row at each step that a rollout holds."""

    def judge(self, rollout: Rollout) -> None:
        """Compare what a rollout has under "next" with the model."""

    def note(self, divergence: Divergence | None, tick: int | None = None) -> None: ...

    def entries(self) -> list[Entry]: ...


class Bench(Protocol):
    """What a driven check works with.

    It passes only if something was really compared: a topic that its clause answers for, or a
    requirement. It may raise `Unsupported`, `NotExercised` or `NotRun` with the reason.
    """

    rig: Rig
    profile: Profile
    traits: Traits
    packs: bool
    """An instance is costly, so the check should try several things on one where that is sound."""
    required: bool
    lines: Callable[[], Sequence[Line]]
    """The calls to show with a failure."""

    @property
    def rows(self) -> int:
        """The width of an ordinary batch."""

    def judge(self, witness: Program | Witness, *, padded: bool = True) -> bool:
        """Have the model judge a program, once for all clauses. True if it ran to its end."""

    def run(self, program: Program) -> Run | None:
        """The same, for a check that looks into the run. `None`: it is not for this subject."""

    def drive(self, work: Callable[[Instance], T]) -> T:
        """Do some work on a new instance of `rows` rows, whatever the kind of subject."""

    def fly(
        self,
        work: Callable[[Flight], None],
        probes: Sequence[Probe] = (),
        excused: Collection[Channel] = (),
        blame: str = "",
    ) -> Astray | None:
        """Do some work with `send` and `recv` on a new instance; a closed one needs no probes.

        Divergences in the `excused` channels are passed over. `blame` answers for a hang.
        """

    def open(
        self, probes: Sequence[Probe], env_class: Callable[..., Any] = ProbeEnv
    ) -> AbstractContextManager[Run]:
        """An instance on these probes, to drive with `play` and by hand."""

    def open_unreliable(
        self, probes: Sequence[Probe]
    ) -> AbstractContextManager[tuple[Run, Orders]]:
        """The same, on probes that meet with the mishaps that they are ordered to."""

    def open_teams(
        self, teams: Sequence[Team], as_gymnasium: bool, **keywords: Any
    ) -> AbstractContextManager[TeamRun]:
        """An instance on these teams. `keywords` go to the target's function."""

    def play(self, run: Run, *calls: Call) -> list[Record]:
        """Make ordinary calls, as far as the subject claims them."""

    def fail(self, message: str, row: int | None = None, detail: str = "") -> NoReturn: ...

    def require(self, holds: object, message: str | None, row: int | None = None) -> None:
        """Fail the clause with this message unless the condition holds."""
        self.required = True
        if not holds:
            self.fail(message or "", row)

    def require_no(self, problem: str | None, context: str, row: int | None = None) -> None:
        """Fail the clause if a comparison, such as `values.difference`, found a problem."""
        self.require(problem is None, f"{context}: {problem}.", row)

    def width(self, wanted: int) -> int:
        """The nearest width from `wanted` up that the subject takes."""
        return wanted + -wanted % (self.traits.width_multiple or 1)
