"""Gathers failures into faults, and ranks those: the user's worst first, inherited ones last.

This is for the reader alone. It changes no verdict, and every failure is still named.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from vecspec.conformance.results import Result, SubjectReport
from vecspec.spec.blame import Cause, Feature, features
from vecspec.spec.clause import clauses
from vecspec.spec.probes.counters import Probe
from vecspec.spec.program import Program
from vecspec.spec.verdicts import Finding, Verdict

_PLACE = re.compile(r"^At call \d+[^:]*: ")
_PROBES = re.compile(r" The probes'? .*", re.DOTALL)
_HINT = re.compile(r" Hint: .*")
_NUMBER = re.compile(r"-?\b(0x[0-9a-f]+|\d+(\.\d+)?(e[-+]?\d+)?|nan|inf)\b")
_SHORT_RUN = 8
"""Unrelated faults often shrink to the same few calls."""


@dataclass
class Fault:
    """A clause that fails in one way, on one subject or several, or a place where the kit broke."""

    cases: list[tuple[SubjectReport, Result]]
    """The first is the one to show."""
    akin: list[Fault] = field(default_factory=list)
    """Other clauses that seem to fail for the same cause."""

    @property
    def report(self) -> SubjectReport:
        return self.cases[0][0]

    @property
    def result(self) -> Result:
        return self.cases[0][1]

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(report.target.name for report, _ in self.cases))

    @property
    def outside(self) -> bool:
        """Whether its clause was not selected."""
        return all(result in report.outside for report, result in self.cases)

    @property
    def weighty(self) -> bool:
        """Whether it is of a level that counts in this check."""
        return any(result.serious or report.strict for report, result in self.cases)


def faults(reports: Sequence[SubjectReport]) -> list[Fault]:
    """Every failure, known ones too, in the order in which a user should read them."""
    alike: dict[object, Fault] = {}
    for report in reports:
        for result in report.failures:
            assert result.finding
            how = _symptom(result.finding), result.serious, result.inherited, result.known
            alike.setdefault((result.id, how), Fault([])).cases.append((report, result))
    leads: list[Fault] = []
    for fault in sorted(alike.values(), key=_rank):
        lead = next((one for one in leads if any(_akin(m, fault) for m in each([one]))), None)
        (lead.akin if lead else leads).append(fault)
    return leads


def errors(reports: Sequence[SubjectReport]) -> list[Fault]:
    """Each error of the kit or an adapter, with all the results that it spoiled."""
    alike: dict[str, Fault] = {}
    for report in reports:
        for result in report.results:
            if result.verdict is Verdict.ERROR:
                last_words = "\n".join(result.reason.strip().splitlines()[-3:])
                alike.setdefault(last_words, Fault([])).cases.append((report, result))
    return list(alike.values())


def each(leads: Sequence[Fault]) -> Iterator[Fault]:
    for lead in leads:
        yield from (lead, *lead.akin)


def _rank(fault: Fault) -> tuple[int, ...]:
    """What plain sub-envs show harms every user, so it comes before what takes unusual ones."""
    result, finding = fault.result, fault.result.finding
    assert finding
    unusual = finding.program is not None and any(p.quirks for p in finding.program.probes)
    return (
        result.known is not None,
        result.inherited is not None,
        not result.serious,
        not finding.fatal,
        unusual,
        list(clauses()).index(result.id),
    )


def _akin(lead: Fault, other: Fault) -> bool:
    """Known failures stay apart, since each has a reason of its own."""
    if lead.result.known is not None or other.result.known is not None:
        return False
    return lead.result.inherited == other.result.inherited and any(
        _same_cause(report, ours.finding, theirs.finding)
        for report, ours in lead.cases
        for same, theirs in other.cases
        if same is report and ours.finding and theirs.finding
    )


def _same_cause(report: SubjectReport, ours: Finding, theirs: Finding) -> bool:
    if ours.detail or theirs.detail:
        return bool(_origin(ours)) and _origin(ours) == _origin(theirs)
    if (hint := _HINT.findall(ours.message)) and hint == _HINT.findall(theirs.message):
        return True
    if not (ours.program and theirs.program and ours.channel and theirs.channel):
        # Past a first reset and step, it is no coincidence to go wrong at one place of one run.
        here, there = (_PLACE.findall(one.message) for one in (ours, theirs))
        placed = bool(here) and here == there and len(ours.table) > 3
        return ours.table[:-1] == theirs.table[:-1] and (placed or ours.message == theirs.message)
    short, long = sorted((ours.program, theirs.program), key=lambda program: len(program.calls))
    unusual = [_unusual(program, report.profile.plain) for program in (short, long)]
    # Shrinking leaves only what it takes to show each. Two faults seldom take one rare thing.
    one_run = short == long.with_calls(long.calls[: len(short.calls)])
    if one_run and (unusual[0] or len(short.calls) > _SHORT_RUN):
        return True
    wrong = {(one.channel, _symptom(one).partition(": expected")[0]) for one in (ours, theirs)}
    implied = ours.claims <= theirs.claims or theirs.claims <= ours.claims
    return len(wrong) == 1 and (unusual[0] == unusual[1] or implied)


def _unusual(program: Program, plain: Probe) -> set[Cause]:
    """What the program's probes have that plain ones lack, short of truncation."""
    return features(program.with_calls(()), plain) - {Feature.TRUNCATION}


def _origin(finding: Finding) -> list[str]:
    """Where an error was raised and what it said, or the stack of a process that died."""
    lines = finding.detail.strip().splitlines()
    frames = [line for line in lines if line.lstrip().startswith('File "')]
    if finding.fatal or not frames:
        return frames
    return [frames[-1], _NUMBER.sub("#", lines[-1])]


def _symptom(finding: Finding) -> str:
    """What went wrong, without where, on which probes, or by how much."""
    return _NUMBER.sub("#", _PROBES.sub("", _PLACE.sub("", finding.message)))
