"""The bench: runs what a check asks for, and keeps what that showed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn, TypeVar

from vecspec.conformance.driving.asynchronous.flying import fly
from vecspec.conformance.driving.budget import Budget
from vecspec.conformance.driving.closed.lab import Lab
from vecspec.conformance.driving.fitting import fit, fit_call, fit_probes
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.driving.run import Run
from vecspec.conformance.driving.trial import Trial, try_program
from vecspec.conformance.driving.unreliable import Orders, UnreliableEnv
from vecspec.conformance.reports.table import tabulate
from vecspec.spec import bench as protocols
from vecspec.spec.asynchronous.flight import Astray, Flight
from vecspec.spec.bench import Record
from vecspec.spec.blame import Channel, Topic
from vecspec.spec.clause import Witness
from vecspec.spec.clauses.witnesses import LIVE
from vecspec.spec.probes.counters import Probe
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.probes.teams import Team
from vecspec.spec.program import Call, Program
from vecspec.spec.verdicts import Basis, Blocked, Finding, Line, NotExercised, SubjectRaised

T = TypeVar("T")

_LONGEST_DRILL = 30


class Failed(BaseException):
    """Ends a check at its first failure, through any `except Exception` on the way."""


class Bench(protocols.Bench):
    rig: Rig

    def __init__(self, rig: Rig) -> None:
        self.rig, self.profile, self.traits = rig, rig.profile, rig.profile.traits
        self._budget = Budget(rig.profile)
        self.packs, self.required = self._budget.packs, False
        self.lines: Callable[[], Sequence[Line]] = list
        self.basis = Basis.MODEL
        self.findings: list[Finding] = []
        self.suspects: list[Finding] = []
        self.held: set[Topic] = set()
        self.blocked = ""
        self.left_out = ""
        """What the budget did not allow."""

    @property
    def rows(self) -> int:
        return len(Lab(self.rig).rows) if self.traits.closed else self.width(len(LIVE))

    def judge(self, witness: Program | Witness, *, padded: bool = True) -> bool:
        witness = witness if isinstance(witness, Witness) else Witness(witness)
        if (program := self._fitted(witness.program, padded)) is None:
            return False
        key = program, sorted(self.rig.avoid)
        trial = self.rig.recall(key, lambda: try_program(self.rig, program))
        self._take(trial, witness.may_refuse or witness.refusal_passes)
        if witness.refusal_passes and trial.raised_at == 1:  # unless it refuses every step
            self.required |= self.judge(program.with_probes(quirks=()))
        first, plain = program.probes[0], self.profile.plain
        both = first.observation == first.action and first.action != plain.action
        if both and trial.raised_at is not None:
            # A space that is refused for actions may still be taken for observations.
            self.judge(replace(witness, program=program.with_probes(action=plain.action)))
        return trial.finished

    def run(self, program: Program) -> Run | None:
        if (fitted := self._fitted(program)) is None:
            return None
        run = Run(self.rig, fitted.probes)
        self._take(try_program(self.rig, fitted, run))
        return run

    def _fitted(self, program: Program, padded: bool = True) -> Program | None:
        fitted = fit(program, self.profile, padded=padded)
        return fitted if fitted and self._affords(fitted.width) else None

    def _affords(self, width: int) -> bool:
        objection = self._budget.objection(width)
        self.left_out = self.left_out or objection
        return not objection

    def _take(self, trial: Trial, may_refuse: bool = False) -> None:
        self.held |= trial.held
        self.suspects += [
            found
            for found in trial.suspects
            if not (may_refuse and found.channel is Channel.RAISED)
        ]
        self.blocked = trial.blocked or self.blocked

    def drive(self, work: Callable[[protocols.Instance], T]) -> T:
        if self.traits.closed:
            with self.lab() as lab:
                return lab.drive(work)
        with self.open(LIVE) as run, self._unless_at_fault_anyway(run):
            return work(run)

    def fly(
        self,
        work: Callable[[Flight], None],
        probes: Sequence[Probe] = (),
        excused: Collection[Channel] = (),
        blame: str = "",
    ) -> Astray | None:
        return fly(self.rig, work, probes, excused, blame)

    @contextmanager
    def lab(self) -> Iterator[Lab]:
        """The lab of a closed subject. What the subject raises in it is reported."""
        lab = Lab(self.rig, self.basis)
        try:
            yield lab
        finally:
            self.findings += lab.errors
            self.basis = lab.basis

    @contextmanager
    def open(
        self, probes: Sequence[Probe], env_class: Callable[..., Any] = ProbeEnv
    ) -> Iterator[Run]:
        fitted = fit_probes(tuple(probes), self.profile)
        if not self._affords(len(fitted)):
            raise NotExercised(self.left_out)
        run = Run(self.rig, fitted, env_class)
        self.lines = run.lines
        try:
            with self._unless_at_fault_anyway(run):
                run.start()
            yield run
        finally:
            run.discard()

    @contextmanager
    def open_unreliable(self, probes: Sequence[Probe]) -> Iterator[tuple[Run, Orders]]:
        with TemporaryDirectory(prefix="vecspec-orders-") as folder:
            orders = Orders(Path(folder))
            with self.open(probes, partial(UnreliableEnv, orders=orders)) as run:
                yield run, orders

    @contextmanager
    def open_teams(
        self, teams: Sequence[Team], as_gymnasium: bool, **keywords: Any
    ) -> Iterator[protocols.TeamRun]:
        from vecspec.conformance.driving.team_run import TeamRun

        if not self.traits.leaves_alone(_LONGEST_DRILL):
            raise NotExercised("teams know no time_limit or action_repeat: check it without them")
        if self.width(len(teams)) != len(teams):
            raise NotExercised(f"the subject does not take {len(teams)} rows")
        if not self._affords(len(teams)):
            raise NotExercised(self.left_out)
        run = TeamRun(self.rig, teams)
        self.lines = lambda: run.lines
        try:
            run.start(as_gymnasium, **keywords)
            yield run
        finally:
            run.discard()

    def play(self, run: protocols.Run, *calls: Call) -> list[Record]:
        records = []
        for given in calls:
            for call in fit_call(given, self.traits, len(run.probes)):
                with self._unless_at_fault_anyway(run):
                    records.append(run.play(call))
        return records

    @contextmanager
    def _unless_at_fault_anyway(self, run: protocols.Run) -> Iterator[None]:
        """Leave an error that the plain program also raises to the clause that answers for it."""
        try:
            yield
        except SubjectRaised as raised:
            plain = None if raised.in_adapter else self.run(run.program())
            if plain is None or plain.raised is None:
                raise
            raise Blocked(f"an ordinary call failed first: {raised}") from None

    def fail(self, message: str, row: int | None = None, detail: str = "") -> NoReturn:
        lines = self.lines()
        table = tabulate(lines, len(lines) - 1, row) if lines else ()
        self.findings.append(Finding(self.rig.clause, message, table, detail=detail))
        raise Failed
