"""Runs the checks of one clause, and says what they come to."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from vecspec.conformance.driving.bench import Bench, Failed
from vecspec.conformance.driving.loop import summarise
from vecspec.conformance.driving.rig import Rig, subject_traceback
from vecspec.spec.clause import (
    ON_BATCHES,
    ON_FLIGHTS,
    ON_PROBES,
    ON_RECORDINGS,
    Check,
    Clause,
    Need,
)
from vecspec.spec.loop.summary import Summary
from vecspec.spec.verdicts import (
    Basis,
    Blocked,
    Divergence,
    Finding,
    NotExercised,
    Skip,
    SubjectRaised,
    Verdict,
)


@dataclass
class Evidence:
    """What one clause's checks found."""

    verdict: Verdict = Verdict.NOT_EXERCISED
    """The verdict, unless a suspect from any check turns out to belong to this clause."""
    reason: str = ""
    findings: list[Finding] = field(default_factory=list)
    suspects: list[Finding] = field(default_factory=list)
    """The judge's findings, whose clause is a guess until their programs have been shrunk."""
    basis: Basis | None = None
    """What a pass or a failure rests on."""
    blocked: bool = False
    """Whether another fault kept the clause from being exercised."""

    @classmethod
    def skipped(
        cls, skip: Skip, findings: Iterable[Finding] = (), suspects: Iterable[Finding] = ()
    ) -> Evidence:
        blocked = isinstance(skip, Blocked)
        return cls(skip.verdict, str(skip), list(findings), list(suspects), blocked=blocked)


def _on_the_bench(item: Clause, check: Check, bench: Bench) -> None:
    if check.function:
        check.function(bench)
    else:
        for witness in item.witnesses:
            bench.judge(witness)


def _on_recordings(item: Clause, check: Check, bench: Bench) -> None:
    assert check.function
    with bench.lab() as lab:
        found = check.function(lab)
    told = found or Divergence("")
    bench.lines = lambda: told.lines
    bench.require(found is None, told.message, told.row)


def _in_flight(item: Clause, check: Check, bench: Bench) -> None:
    if bench.traits.closed and check.basis is Basis.MODEL:
        bench.basis = Basis.EXACT  # another run stands in for the model
    _on_the_bench(item, check, bench)


_DRIVERS: dict[Need, Callable[[Clause, Check, Bench], None]] = {
    ON_PROBES: _on_the_bench,
    ON_BATCHES: _on_the_bench,
    ON_FLIGHTS: _in_flight,
    ON_RECORDINGS: _on_recordings,
}
"""How a check is run, for each kind of env."""


def gather_evidence(item: Clause, rig: Rig) -> Evidence:
    """Run a clause's checks. An error of the kit or the adapter is raised."""
    checks = item.checks_for(rig.profile.traits)
    if item.for_loops:
        return read_off(item, rig.profile.summary or summarise(rig))
    bench, passed, skips = Bench(rig), [], []
    for check in checks:
        bench.basis, bench.required, bench.held = check.basis, False, set()
        try:
            _perform(item, check, bench)
        except Failed:
            return Evidence(Verdict.FAIL, "", bench.findings, bench.suspects, bench.basis)
        except Skip as skip:
            skips.append(skip)
            bench.required = False  # a check that gave up half way has not passed
        held = bench.held | {(cause, None) for cause, _ in bench.held}
        if bench.required or not held.isdisjoint(item.answers_for):
            passed.append(bench.basis)
    if passed and not bench.left_out:
        return Evidence(Verdict.PASS, "", bench.findings, bench.suspects, passed[0])
    return Evidence.skipped(_obstacle(bench, skips), bench.findings, bench.suspects)


def _obstacle(bench: Bench, skips: list[Skip]) -> Skip:
    if bench.left_out:
        return NotExercised(bench.left_out)
    if skips:
        return skips[-1]
    if bench.blocked:
        return Blocked(bench.blocked)
    return Blocked() if bench.suspects else NotExercised("the situation never arose")


def read_off(item: Clause, summary: Summary) -> Evidence:
    """A training loop is run once for all clauses, so this calls no subject."""
    (check,) = item.checks
    assert check.function
    try:
        finding = check.function(summary)
    except Skip as skip:
        return Evidence.skipped(skip)
    if finding:
        return Evidence(Verdict.FAIL, findings=[finding], basis=check.basis)
    return Evidence(Verdict.PASS, basis=check.basis)


def _perform(item: Clause, check: Check, bench: Bench) -> None:
    try:
        _DRIVERS[check.serves](item, check, bench)
    except SubjectRaised as raised:
        if raised.in_adapter:
            raise
        bench.fail(f"{raised}.", detail=subject_traceback(raised.error))
