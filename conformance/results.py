"""What a check of one subject comes to."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from vecspec.conformance.options import Options
from vecspec.conformance.targets import Target
from vecspec.spec.bench import Profile
from vecspec.spec.clause import EDITION, MUST, Clause, clauses
from vecspec.spec.verdicts import Basis, Finding, Verdict

REPORT_FORMAT = 1
"""The version of the JSON report."""


@dataclass
class Result:
    id: str
    verdict: Verdict
    reason: str = ""
    """Why the clause did not apply or run, or the traceback of an error."""
    basis: Basis | None = None
    """What a pass or a failure rests on."""
    finding: Finding | None = None
    known: str | None = None
    """The reason given for this failure in a known-failures file, if it is listed."""
    script: str | None = None
    """Where the reproduction was written."""
    edition: int = EDITION
    inherited: str | None = None
    """The library class that the subject extends or wraps, if that fails in the same way."""
    standalone: str | None = None
    """A script that shows the failure in the library's own API, if one was found that does."""
    blocked: bool = False
    """Whether another fault kept it from being exercised."""
    seconds: float = field(default=0.0, compare=False)
    """What the clause's own checks took."""

    @property
    def clause(self) -> Clause:
        return clauses(self.edition)[self.id]

    @property
    def serious(self) -> bool:
        """Whether it is a failure that counts without `--strict`: of a MUST, or a hang or crash."""
        return self.finding is not None and (self.finding.fatal or self.clause.level is MUST)


@dataclass
class SubjectReport:
    target: Target
    options: Options
    profile: Profile
    results: list[Result]
    notes: list[str] = field(default_factory=list)
    outside: list[Result] = field(default_factory=list)
    """Failures outside the selection: hangs, crashes, and faults that block a selected clause."""
    seconds: float = field(default=0.0, compare=False)
    """What all its checks took, with the survey, the generated programs and the shrinking."""
    strict: bool = False
    """Whether its SHOULD failures count."""

    @property
    def failures(self) -> list[Result]:
        return [result for result in (*self.results, *self.outside) if result.finding]

    @property
    def is_whole(self) -> bool:
        """Whether it has a result for every clause about its kind of subject."""
        every = self.options.clauses()
        return len(self.results) == sum(one.for_loops == self.profile.traits.loop for one in every)


def merged(parts: Iterable[tuple[str, SubjectReport]]) -> list[SubjectReport]:
    """Join the partial reports that share a key and a subject, in the specification's order."""
    reports: dict[tuple[str, str], SubjectReport] = {}
    for key, part in parts:
        whole = reports.setdefault((key, part.target.name), replace(part, results=[], outside=[]))
        whole.results += part.results
        whole.notes = list(dict.fromkeys((*whole.notes, *part.notes)))
        whole.outside = list({r.id: r for r in (*whole.outside, *part.outside)}.values())
    order = list(clauses())
    for whole in reports.values():
        whole.results.sort(key=lambda result: order.index(result.id))
    return [reports[key] for key in sorted(reports)]
