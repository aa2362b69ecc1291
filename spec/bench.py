"""The bench: what a clause's check works with, and where it leaves its evidence."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from vecspec.spec.clause import Clause, Need
from vecspec.spec.finding import Finding, NotExercised, Skip, SubjectRaised, Unsupported, Verdict
from vecspec.spec.fitting import fit, fit_call, fit_probes
from vecspec.spec.probe import Probe
from vecspec.spec.probe_env import ProbeEnv
from vecspec.spec.program import Call, Program
from vecspec.spec.repeats import try_once
from vecspec.spec.rig import Rig, subject_traceback
from vecspec.spec.run import Record, Run
from vecspec.spec.table import Line, tabulate
from vecspec.spec.topics import Channel, Topic
from vecspec.spec.traits import Traits
from vecspec.spec.trial import Divergence, Trial


@dataclass
class Evidence:
    """What one clause's check found."""

    verdict: Verdict = Verdict.NOT_EXERCISED
    """The verdict, unless a divergence from any check turns out to belong to this clause."""
    reason: str = ""
    findings: list[Finding] = field(default_factory=list)
    divergences: list[Divergence] = field(default_factory=list)


class _Failed(BaseException):
    """Ends a check at its first failure, through any `except Exception` on the way."""


class Bench:
    """A check either gives programs to `run`, or drives the subject and says what it `require`s.

    It passes only if something was really compared: a topic that its clause answers for, or a
    requirement. It may raise `Unsupported`, `NotExercised` or `NotRun` with the reason.
    """

    def __init__(self, rig: Rig) -> None:
        self.rig, self.profile, self.traits = rig, rig.profile, rig.profile.traits
        self.evidence = Evidence()
        self.held: set[Topic] = set()
        self.required = False
        self.lines: Callable[[], Sequence[Line]] = list
        """The calls to show with a failure."""

    def fitted(self, probes: Sequence[Probe]) -> tuple[Probe, ...]:
        return fit_probes(tuple(probes), self.profile)

    def width(self, wanted: int) -> int:
        """The nearest width from `wanted` up that the subject takes."""
        return wanted + -wanted % (self.traits.width_multiple or 1)

    def run(self, program: Program, *, may_refuse: bool = False) -> Trial | None:
        """Judge a program against the model. `None`: the subject does not claim its spaces."""
        fitted = fit(program, self.profile)
        if fitted is None:
            return None
        trial = try_once(self.rig, fitted)
        self.held |= trial.held
        self.evidence.divergences += [
            found
            for found in trial.divergences
            if not (may_refuse and found.channel is Channel.RAISED)
        ]
        if trial.blocked_by:
            self.evidence.reason = str(trial.blocked_by)
        return trial

    @contextmanager
    def open(
        self, probes: Sequence[Probe], env_class: Callable[..., Any] = ProbeEnv
    ) -> Iterator[Run]:
        """An instance on these probes, for the check to drive with `play` and by hand."""
        run = Run(self.rig, self.fitted(probes), env_class)
        self.lines = run.lines
        try:
            with self._unless_at_fault_anyway(run):
                run.start()
            yield run
        finally:
            run.discard()

    def play(self, run: Run, *calls: Call) -> list[Record]:
        """Make ordinary calls, as far as the subject claims them."""
        records = []
        for given in calls:
            for call in fit_call(given, self.traits, len(run.probes)):
                with self._unless_at_fault_anyway(run, call):
                    records.append(run.play(call))
        return records

    @contextmanager
    def _unless_at_fault_anyway(self, run: Run, *calls: Call) -> Iterator[None]:
        """Leave an error that the plain program also raises to the clause that answers for it."""
        try:
            yield
        except SubjectRaised as raised:
            plain = None if raised.in_adapter else self.run(run.program(*calls))
            if plain is None or plain.raised is None:
                raise
            raise NotExercised(f"an ordinary call failed first: {raised}") from None

    def require(self, holds: object, message: str | None, row: int | None = None) -> None:
        """Fail the clause with this message unless the condition holds."""
        self.required = True
        if not holds:
            self.fail(message or "", row)

    def require_no(self, problem: str | None, context: str, row: int | None = None) -> None:
        """Fail the clause if a comparison, such as `trees.difference`, found a problem."""
        self.require(problem is None, f"{context}: {problem}.", row)

    def fail(self, message: str, row: int | None = None, detail: str = "") -> NoReturn:
        lines = self.lines()
        table = tabulate(lines, len(lines) - 1, row) if lines else ()
        self.evidence.findings.append(Finding(self.rig.clause, message, table, detail=detail))
        raise _Failed


def applicable_checks(item: Clause, traits: Traits) -> list[Callable[[Bench], None]]:
    """The checks of a clause that apply to a subject. Raises `Unsupported` if none does."""

    def unmet(needs: Sequence[Need]) -> list[str]:
        return [need.text for need in needs if not need.met(traits)]

    options = []
    if item.check and not traits.closed:
        options.append((item.check, unmet(item.needs)))
    if item.closed_check and (traits.closed or traits.changes_values):
        needs = [need for need in item.needs if not need.probes_only]
        options.append((item.closed_check, unmet([*needs, *item.closed_needs])))
    if not options:
        raise Unsupported(
            "needs a subject that takes probes" if item.check else "for closed subjects"
        )
    if all(missing for _, missing in options):
        raise Unsupported(f"needs {' and '.join(options[-1][1])}")
    return [check for check, missing in options if not missing]


def gather_evidence(item: Clause, rig: Rig) -> Evidence:
    """Run a clause's checks. An error of the kit or the adapter is raised."""
    bench = Bench(rig)
    evidence, skips = bench.evidence, []
    for check in applicable_checks(item, bench.traits):
        try:
            try:
                check(bench)
            except SubjectRaised as raised:
                if raised.in_adapter:
                    raise
                bench.fail(f"{raised}.", detail=subject_traceback(raised.error))
        except _Failed:
            evidence.verdict = Verdict.FAIL
            return evidence
        except Skip as skip:
            skips.append(skip)
            bench.required = False  # a check that gave up half way has not passed
        if bench.required or _arose(item, bench.held):
            evidence.verdict = Verdict.PASS
    if evidence.verdict is Verdict.PASS:
        evidence.reason = ""
    elif skips:
        evidence.verdict, evidence.reason = skips[-1].verdict, str(skips[-1])
    elif not evidence.reason:
        blocked = "another fault got in the way"
        evidence.reason = blocked if evidence.divergences else "the situation never arose"
    return evidence


def _arose(item: Clause, held: set[Topic]) -> bool:
    seen = held | {(cause, None) for cause, _ in held}
    return any(topic in seen for topic in item.answers_for)
