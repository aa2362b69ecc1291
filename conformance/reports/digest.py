"""What a report says first, and in which order. The terminal, Markdown and HTML all show this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from vecspec.conformance.reports.faults import Fault, each, errors, faults
from vecspec.conformance.reports.text import counted
from vecspec.conformance.results import Result, SubjectReport
from vecspec.spec.verdicts import Verdict

FEW = 8
"""Up to so many known failures, or reasons for unchecked clauses, take a line each."""
AKIN = "Probably the same cause"
GAPS = "Not checked, and what stands in the way"
_WAITING = "another fault is in the way; mend the failures first"
_MOST_NAMES = 3


@dataclass
class Gap:
    """The clauses that were not checked for one reason."""

    reason: str
    clauses: dict[str, None] = field(default_factory=dict)
    subjects: dict[str, None] = field(default_factory=dict)

    @property
    def what(self) -> str:
        first, *others = self.clauses
        return counted(len(self.clauses), "clause") if others else first


class Digest:
    def __init__(self, reports: Sequence[SubjectReport]) -> None:
        self.reports = reports
        every = faults(reports)
        self.known = [fault for fault in every if fault.result.known is not None]
        self.new = [fault for fault in every if fault.result.known is None]
        own = [fault for fault in self.new if not fault.result.inherited]
        self.serious = [fault for fault in own if fault.result.serious]
        self.lesser = [fault for fault in own if not fault.result.serious]
        self.inherited: dict[str, list[Fault]] = {}
        for fault in self.new:
            if fault.result.inherited:
                self.inherited.setdefault(fault.result.inherited, []).append(fault)
        self.errors = errors(reports)
        self.gaps = _gaps(reports)

    def in_full(self, fault: Fault) -> bool:
        """The user's serious faults get their tables. Without one, the first that counts does."""
        tabled = self.serious or [one for one in self.new if one.weighty][:1]
        return any(fault is one for one in tabled)

    @property
    def lesser_title(self) -> str:
        counting = any(fault.weighty for fault in self.lesser)
        return "SHOULD failures" + ", which count only with --strict" * (not counting)

    @property
    def headline(self) -> str:
        """Such as `1 fault to fix, 6 inherited failures`."""
        to_fix = [fault for fault in (*self.serious, *self.lesser) if fault.weighty]
        lesser = [fault for fault in self.lesser if not fault.weighty]
        inherited = [fault for fault in self.new if fault.result.inherited]
        parts = [f"{counted(len(to_fix), 'fault')} to fix"] * bool(to_fix)
        for some, thing in (
            (self.errors, "error"),
            (lesser, "SHOULD failure"),
            (inherited, "inherited failure"),
            (self.known, "known failure"),
        ):
            parts += [counted(len(list(each(some))), thing)] * bool(some)
        return ", ".join(parts) or "no failure"

    def whose(self, subjects: Collection[str]) -> str:
        """A few words for some of the subjects. A target stands for all of its own."""
        if len(subjects) == len(self.reports) > 1:
            return "both subjects" if len(subjects) == 2 else f"all {len(subjects)} subjects"
        targets = [report.target for report in self.reports]
        partly = {target.group for target in targets if target.name not in subjects}
        named = [t for t in targets if t.name in subjects]
        whole = {t.group for t in named if sum(t.group == one.group for one in named) > 1} - partly
        names = list(dict.fromkeys(t.group if t.group in whole else t.name for t in named))
        if len(names) > _MOST_NAMES:
            return f"{', '.join(names[: _MOST_NAMES - 1])} and {len(names) - _MOST_NAMES + 1} more"
        return ", ".join(names)

    def on(self, subjects: Collection[str]) -> str:
        """The same, or nothing where there is only one subject."""
        return self.whose(subjects) if len(self.reports) > 1 else ""

    @property
    def counts(self) -> dict[str, list[int]]:
        """For each standing that occurs, and for pass and fail, how often each subject has it."""
        counters = [Counter(map(standing, report.results)) for report in self.reports]
        usual = (Verdict.PASS, Verdict.FAIL)
        columns = {kind: [one[kind] for one in counters] for kind in (*usual, "known", *Verdict)}
        return {kind: column for kind, column in columns.items() if kind in usual or any(column)}

    @property
    def notes(self) -> dict[str, list[str]]:
        """Each note once, with the subjects that it is about."""
        about: dict[str, list[str]] = {}
        for report in self.reports:
            for note in dict.fromkeys(report.notes):
                about.setdefault(note, []).append(report.target.name)
        return about


def standing(result: Result) -> str:
    """The verdict, or `known`."""
    return str(result.verdict) if result.known is None else "known"


def _gaps(reports: Sequence[SubjectReport]) -> list[Gap]:
    """Those that the user can close come first."""
    gaps: dict[str, Gap] = {}
    for report in reports:
        failing = bool(report.failures)
        for result in filter(_is_gap, report.results):
            reason = _WAITING if result.blocked and failing else result.reason
            gap = gaps.setdefault(reason, Gap(reason))
            gap.clauses[result.id] = gap.subjects[report.target.name] = None
    return sorted(
        gaps.values(),
        key=lambda gap: (gap.reason != _WAITING, " --" not in gap.reason, -len(gap.clauses)),
    )


def _is_gap(result: Result) -> bool:
    """A clause about another dialect is none, unless an option or a loop's key brings it in."""
    if result.verdict is Verdict.UNSUPPORTED:
        return " --" in result.reason or result.clause.for_loops
    return result.verdict in (Verdict.NOT_EXERCISED, Verdict.NOT_RUN)
