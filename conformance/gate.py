"""Decides what counts: from results, known failures and requirements to an exit status."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vecspec.conformance.known_failures import KnownFailure
from vecspec.conformance.results import Result, SubjectReport
from vecspec.spec.clause import clauses
from vecspec.spec.verdicts import Verdict

EXERCISED = (Verdict.PASS, Verdict.FAIL)


@dataclass(frozen=True)
class Gate:
    known: Sequence[KnownFailure] = ()
    strict: bool = False
    required: Sequence[str] = ()
    """The ids of the clauses that must pass."""

    def entries(self, subject: str, clause: str) -> list[KnownFailure]:
        return [entry for entry in self.known if entry.clause == clause and entry.covers(subject)]

    def required_of(self, loop: bool) -> Sequence[str]:
        """A substring may match clauses on both envs and loops. Each kind then owes its own."""
        return [id for id in self.required if clauses()[id].for_loops == loop] or self.required

    def annotate(self, report: SubjectReport) -> None:
        report.strict = self.strict
        for result in (*report.results, *report.outside):
            entries = self.entries(report.target.name, result.id)
            if result.verdict is Verdict.FAIL and entries:
                result.known = entries[0].reason

    def counts(self, result: Result) -> bool:
        """Whether this result is a failure that fails the check."""
        serious = self.strict or result.serious
        return result.verdict is Verdict.FAIL and result.known is None and serious

    def decide(self, reports: Sequence[SubjectReport]) -> tuple[int, list[str]]:
        """The exit status, and each cause of it other than a failure."""
        objections = [*self._stale(reports), *self._unmet(reports), *deaths(reports)]
        failed = any(self.counts(result) for report in reports for result in report.results)
        in_the_way = list(obstacles(reports))
        return 1 if failed or objections else 2 if in_the_way else 0, objections + in_the_way

    def _stale(self, reports: Sequence[SubjectReport]) -> Iterator[str]:
        for entry in self.known:
            covered = [report for report in reports if entry.covers(report.target.name)]
            verdicts = {r.verdict for one in covered for r in one.results if r.id == entry.clause}
            if problem := no_longer_fails(entry, verdicts):
                yield problem

    def _unmet(self, reports: Sequence[SubjectReport]) -> Iterator[str]:
        loops = {report.target.group: report.profile.traits.loop for report in reports}
        for group, results in _by_target(reports).items():
            for clause in self.required_of(loops[group]):
                verdicts = {result.verdict for result in results if result.id == clause}
                if problem := not_passed(clause, group, verdicts):
                    yield problem


def deaths(reports: Sequence[SubjectReport]) -> Iterator[str]:
    """A hang or a crash fails the check, whichever clauses were selected."""
    for report in reports:
        for result in report.outside:
            if result.finding and result.finding.fatal and result.known is None:
                yield f"{report.target.name}: it hung or crashed, which fails {result.id}."


def obstacles(reports: Sequence[SubjectReport]) -> Iterator[str]:
    """Why the check of a target did not really take place."""
    on_cuda = {r.target.group for r in reports if r.options.settings.device == "cuda"}
    for group, results in _by_target(reports).items():
        exercised = [result.clause.contract for result in results if result.verdict in EXERCISED]
        if errors := sum(result.verdict is Verdict.ERROR for result in results):
            yield f"{group}: the kit or the adapter broke in {errors} of the checks."
        elif not exercised:
            yield f"{group}: no clause was exercised."
        elif group in on_cuda and "device" not in exercised:
            yield f"{group}: the device is cuda, and no device clause ran."


def no_longer_fails(entry: KnownFailure, verdicts: set[Verdict]) -> str | None:
    """`verdicts` are those of the entry's clause on all subjects that the entry covers."""
    if Verdict.PASS in verdicts and Verdict.FAIL not in verdicts:
        return f"{entry.where}: the known failure {entry.clause} no longer fails. Remove the line."
    return None


def not_passed(clause: str, target: str, verdicts: set[Verdict]) -> str | None:
    """A target's other configurations may lack the trait, as long as one has it and passes."""
    if verdicts - {Verdict.UNSUPPORTED} == {Verdict.PASS}:
        return None
    seen = ", ".join(sorted(verdicts - {Verdict.PASS})) or Verdict.UNSUPPORTED
    return f"{target}: the required clause {clause} did not pass ({seen})."


def _by_target(reports: Sequence[SubjectReport]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for report in reports:
        groups.setdefault(report.target.group, []).extend(report.results)
    return groups
