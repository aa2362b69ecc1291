"""What a check of one subject comes to."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from vecspec.conformance.options import Options
from vecspec.conformance.targets import Target
from vecspec.spec.bench import Profile
from vecspec.spec.clause import Clause, clauses
from vecspec.spec.verdicts import Finding, Verdict

REPORT_FORMAT = 1
"""The version of the JSON report."""


@dataclass
class Result:
    id: str
    verdict: Verdict
    reason: str = ""
    """Why the clause did not apply or run, or the traceback of an error."""
    finding: Finding | None = None
    known: str | None = None
    """The reason given for this failure in a known-failures file, if it is listed."""
    script: str | None = None
    """Where the reproduction was written."""

    @property
    def clause(self) -> Clause:
        return clauses()[self.id]


@dataclass
class SubjectReport:
    target: Target
    options: Options
    profile: Profile
    results: list[Result]
    notes: list[str] = field(default_factory=list)


def merged(parts: Iterable[tuple[str, SubjectReport]]) -> list[SubjectReport]:
    """Join the partial reports that share a key and a subject, in the specification's order."""
    reports: dict[tuple[str, str], SubjectReport] = {}
    for key, part in parts:
        whole = reports.setdefault((key, part.target.name), replace(part, results=[]))
        whole.results += part.results
    order = list(clauses())
    for whole in reports.values():
        whole.results.sort(key=lambda result: order.index(result.id))
    return [reports[key] for key in sorted(reports)]
