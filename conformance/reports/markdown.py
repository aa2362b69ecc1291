"""The Markdown summary, for a pull request or a job's page.

Whatever a subject may have written goes into a code span or a code block. There it cannot become
markup, a link or a mention.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from vecspec.conformance.reports.digest import AKIN, FEW, GAPS, Digest
from vecspec.conformance.reports.faults import Fault
from vecspec.conformance.reports.text import (
    BRIEF,
    abridged,
    counted,
    evidence_text,
    gist,
    inheritance,
    one_line,
    reproduce_command,
)
from vecspec.conformance.results import SubjectReport

MOST_CHARACTERS = 65_000
"""GitHub takes a comment of up to 65,536."""
_MOST_TABLES = 10
_CUT = "The rest is left out, to fit a comment. The HTML and JSON reports hold all of it."


def render_markdown(reports: Sequence[SubjectReport], remarks: Sequence[str] = ()) -> str:
    """`remarks` are what else decided the exit status."""
    kept, room = [], MOST_CHARACTERS
    for block in _blocks(Digest(reports), remarks):
        room -= len(block) + 2
        if room < 0:
            kept.append(_CUT)
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def _blocks(digest: Digest, remarks: Sequence[str]) -> Iterator[str]:
    yield f"## vecspec: {digest.headline}"
    if remarks:
        yield _block("\n".join(map(one_line, remarks)))
    for title, some in [
        ("Further faults", digest.serious),
        (digest.lesser_title, digest.lesser),
        *((inheritance(_span(base)), some) for base, some in digest.inherited.items()),
    ]:
        tabled = [fault for fault in some if digest.in_full(fault)][:_MOST_TABLES]
        for fault in tabled:
            yield from _in_full(digest, fault)
        if rest := some[len(tabled) :]:
            yield from (f"### {title}", "\n".join(_item(digest, fault) for fault in rest))
    for error in digest.errors:
        spoiled = counted(len(error.cases), "check")
        yield f"### The kit or the adapter broke in {spoiled}"
        yield f"The first is `{error.result.id}` on {_span(error.report.target.name)}."
        yield _block(abridged(error.result.reason, BRIEF))
    if 0 < len(digest.known) <= FEW:
        yield from ("### Known failures", "\n".join(_item(digest, one) for one in digest.known))
    if digest.gaps:
        yield f"### {GAPS}"
        yield "\n".join(
            f"- {gap.what}{_on(digest, list(gap.subjects))}: {_span(gist(gap.reason))}"
            for gap in digest.gaps
        )
    yield from ("### Subjects", _subjects(digest))
    if notes := digest.notes.items():
        yield "\n".join(f"- Note{_on(digest, about)}: {_span(note)}" for note, about in notes)


def _in_full(digest: Digest, fault: Fault) -> Iterator[str]:
    result = fault.result
    yield f"### {_name(fault)}"
    yield f"{result.clause.rule} It fails on {_span(digest.whose(fault.subjects))}."
    yield _block(evidence_text(result, BRIEF))
    if result.inherited:
        yield f"{inheritance(_span(result.inherited))}."
    if result.script:
        yield f"Reproduce: {_span(reproduce_command(result.script))}"
    if fault.akin:
        yield from (f"{AKIN}:", "\n".join(_item(digest, other) for other in fault.akin))


def _name(fault: Fault) -> str:
    outside = ", outside the selection" * fault.outside
    return f"`{fault.result.id}` ({fault.result.clause.level}{outside})"


def _item(digest: Digest, fault: Fault, opening: str = "- ") -> str:
    result = fault.result
    assert result.finding
    told = _span(gist(result.known or result.finding.message))
    akin = (_item(digest, other, f"\n  - {AKIN}: ") for other in fault.akin)
    return f"{opening}{_name(fault)}{_on(digest, fault.subjects)}: {told}{''.join(akin)}"


def _on(digest: Digest, subjects: Sequence[str]) -> str:
    return f" on {_span(whose)}" if (whose := digest.on(subjects)) else ""


def _subjects(digest: Digest) -> str:
    counts = digest.counts
    table = [["subject", *counts], ["---", *["---:"] * len(counts)]]
    for number, report in enumerate(digest.reports):
        # A bar ends a cell even within a code span, and renderers disagree on how to escape it.
        name = _span(report.target.name.replace("|", "\\x7c"))
        table.append([name, *(str(column[number]) for column in counts.values())])
    return "\n".join(f"| {' | '.join(line)} |" for line in table)


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _span(text: str) -> str:
    text = one_line(text) or " "
    fence, pad = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{pad}{text}{pad}{fence}"


def _block(text: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"
