"""A check in the terminal: its failures first, and on request every clause's verdict."""

from __future__ import annotations

import os
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from vecspec.conformance.reports.digest import AKIN, FEW, GAPS, Digest
from vecspec.conformance.reports.faults import Fault, each
from vecspec.conformance.reports.text import (
    BRIEF,
    abridged,
    counted,
    failure_text,
    gist,
    inheritance,
    one_line,
    tally,
)
from vecspec.conformance.results import Result, SubjectReport
from vecspec.spec.verdicts import Verdict

_STYLES = {
    "pass": "green",
    "FAIL": "bold red",
    "known": "yellow",
    "ERROR": "bold magenta",
}
_SHORT = {Verdict.UNSUPPORTED: "-", Verdict.NOT_EXERCISED: "n/e", Verdict.NOT_RUN: "n/r"}
_LEGEND = (
    "- unsupported, n/e not-exercised, n/r not-run, known: a failure in the known-failures file"
)
_BLANK = Text()


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Nobody reads on, as behind `| head`. The check goes on to its reports and its status."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def console(stderr: bool = False) -> Console:
    return _Console(stderr=stderr, soft_wrap=True, highlight=False, markup=False, emoji=False)


def mark(result: Result) -> str:
    if result.verdict is Verdict.FAIL:
        return "FAIL" if result.known is None else "known"
    return "ERROR" if result.verdict is Verdict.ERROR else _SHORT.get(result.verdict, "pass")


def brief(reports: Sequence[SubjectReport], tables: bool = True) -> Iterator[Text]:
    """What to fix, and what was not checked. Without `tables`, every failure takes a line."""
    digest = Digest(reports)
    sections = [
        ("", digest.serious),
        (digest.lesser_title, digest.lesser),
        *((inheritance(one_line(base)), some) for base, some in digest.inherited.items()),
    ]
    for title, some in sections:
        tabled = [fault for fault in some if tables and digest.in_full(fault)]
        for fault in tabled:
            yield from (_in_full(digest, fault, BRIEF), *_akin(digest, fault), _BLANK)
        if rest := some[len(tabled) :]:
            yield from [Text(f"{title}:", "bold")] * bool(title)
            for fault in rest:
                yield from (_in_a_line(digest, fault), *_akin(digest, fault))
            yield _BLANK
    for error in digest.errors:
        yield from (_error(digest, error, BRIEF if tables else 3), _BLANK)
    if 0 < len(digest.known) <= FEW:
        yield from (*(_in_a_line(digest, fault) for fault in digest.known), _BLANK)
    if digest.gaps:
        yield Text(f"{GAPS}:", "bold")
        for gap in digest.gaps[:FEW]:
            where = f" on {one_line(whose)}" if (whose := digest.on(gap.subjects)) else ""
            yield Text(f"  {gap.what}{where}: {gist(gap.reason)}")
        if others := digest.gaps[FEW:]:
            yield Text(f"  and some for {counted(len(others), 'other reason')}")
        yield _BLANK


def failures(reports: Sequence[SubjectReport]) -> Iterator[Text]:
    """Each failure that is not known, and each error, in full."""
    digest = Digest(reports)
    for lead in digest.new:
        for fault in each([lead]):
            block = _in_full(digest, fault, None)
            if len(fault.subjects) > 1:
                block.append(f"\n  It fails on: {one_line(', '.join(fault.subjects))}")
            if fault is not lead:
                block.append(f"\n  {AKIN} as {lead.result.id}.")
            yield from (block, _BLANK)
    for error in digest.errors:
        yield from (_error(digest, error, None), _BLANK)


def _head(fault: Fault, *rest: str) -> Text:
    result = fault.result
    words = (
        result.id,
        f"({result.clause.level})",
        "(outside the selection)" * fault.outside,
        *rest,
    )
    told = "".join(f"  {word}" for word in words if word)
    return Text.assemble((mark(result), _STYLES[mark(result)]), told)


def _in_full(digest: Digest, fault: Fault, most: int | None) -> Text:
    head = _head(fault, one_line(digest.whose(fault.subjects)))
    return head.append(f"\n{failure_text(fault.result, most)}")


def _in_a_line(digest: Digest, fault: Fault) -> Text:
    result, whose = fault.result, one_line(digest.on(fault.subjects))
    assert result.finding
    return _head(fault, f"{whose}: " * bool(whose) + gist(result.known or result.finding.message))


def _akin(digest: Digest, lead: Fault) -> Iterator[Text]:
    if lead.akin:
        yield Text(f"  {AKIN}:")
    for fault in lead.akin:
        yield Text("    ") + _in_a_line(digest, fault)


def _error(digest: Digest, error: Fault, most: int | None) -> Text:
    others = len({result.id for _, result in error.cases}) - 1
    also = f"and {counted(others, 'other clause')}" * bool(others)
    told = textwrap.indent(abridged(error.result.reason, most), "  ")
    head = _head(error, also, one_line(digest.whose(error.subjects)))
    return head.append(
        f"\nThe kit or the adapter broke, which says nothing of the subject.\n{told}"
    )


def matrix(reports: Sequence[SubjectReport]) -> Iterator[Text]:
    """A line for each clause. With several subjects, a numbered column for each."""
    results: dict[str, dict[int, Result]] = {}
    for column, report in enumerate(reports):
        for result in report.results:
            results.setdefault(result.id, {})[column] = result
    width = max(map(len, results), default=0)
    if len(reports) == 1:
        yield from (_verdict_line(result, width) for result in reports[0].results)
        return
    for column, report in enumerate(reports, 1):
        bases = Counter(r.basis for r in report.results if r.verdict is Verdict.PASS)
        listed = ", ".join(f"{count} {basis}" for basis, count in bases.most_common())
        passes = f"  (passes by basis: {listed})" * bool(bases)
        yield Text.assemble(f"{column:>3}  {one_line(report.target.name)}", (passes, "dim"))
    numbers = "".join(f"{column:<6}" for column in range(1, len(reports) + 1))
    yield Text(f"\n{'clause':<{width}}  level   {numbers}".rstrip(), "bold")
    for row in results.values():
        first = next(iter(row.values()))
        marks = [mark(row[column]) if column in row else "" for column in range(len(reports))]
        cells = ((f"{word:<6}", _STYLES.get(word, "dim")) for word in marks)
        joined = Text.assemble(f"{first.id:<{width}}  {first.clause.level:<6}  ", *cells)
        joined.rstrip()
        yield joined
    yield Text(_LEGEND, "dim")


def _verdict_line(result: Result, width: int) -> Text:
    word = mark(result) if result.verdict not in _SHORT else result.verdict.value
    why = result.reason if result.verdict in _SHORT else result.known or result.basis or ""
    line = f"{result.id:<{width}}  {result.clause.level:<6}  {one_line(why)}".rstrip()
    return Text.assemble((f"{word:<13}", _STYLES.get(word, "dim")), " ", line)


def summary(reports: Sequence[SubjectReport]) -> Iterator[Text]:
    for report in reports:
        yield Text.assemble((one_line(report.target.name), "bold"), f": {tally(report.results)}")
    digest = Digest(reports)
    for note, subjects in digest.notes.items():
        whose = one_line(digest.on(subjects))
        yield Text(f"  {f'{whose}: ' * bool(whose)}{one_line(note)}")


def next_steps(reports: Sequence[SubjectReport], accepting: bool) -> Iterator[Text]:
    """Where the rest is, after a short report. With `accepting`, how to go on despite failures."""
    new = [result for report in reports for result in report.failures if result.known is None]
    folders = list(dict.fromkeys(os.path.dirname(r.script) for r in new if r.script))
    if folders and len(new) > 1:
        parents = {os.path.dirname(folder) for folder in folders}
        where = ", ".join(folders if len(folders) == 1 else sorted(parents))
        yield Text(f"Each failure has a script in {one_line(where)}.", "dim")
    steps = "-v shows every clause" + " and every table" * bool(new)
    if accepting and new:
        steps += ", and --write-known-failures PATH lists today's failures as known"
    yield Text(f"{steps}.", "dim")
