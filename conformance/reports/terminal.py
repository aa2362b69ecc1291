"""Prints a check's failures, its clause-by-subject table and its summary."""

from __future__ import annotations

import os
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from vecspec.conformance.reports.text import (
    failure_text,
    one_line,
    printable,
    reproduce_line,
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


def failures(reports: Sequence[SubjectReport]) -> Iterator[Text]:
    """Each failure in full once, however many subjects share it. Known ones take one line."""
    shown: dict[tuple[str, str], str] = {}
    for report in reports:
        name = one_line(report.target.name)
        for result in (*report.results, *report.outside):
            if result.verdict not in (Verdict.FAIL, Verdict.ERROR) or result.known is not None:
                continue
            message = result.finding.message if result.finding else result.reason
            head = Text(mark(result), _STYLES[mark(result)])
            where = name + "  (outside the selection)" * (result in report.outside)
            head = Text.assemble(head, f"  {result.id}  ({result.clause.level})  {where}\n")
            twin = shown.get(key := (result.id if result.finding else "", message))
            shown.setdefault(key, f"{result.id} on {name}")
            if twin:
                yield head + Text(f"  The same as {twin}.{reproduce_line(result, '  ')}\n")
            elif result.finding:
                yield head + Text(failure_text(result) + "\n")
            else:
                yield head + Text(textwrap.indent(printable(result.reason), "  ") + "\n")


def matrix(reports: Sequence[SubjectReport]) -> Iterator[Text]:
    """A line for each clause. With several subjects, a numbered column for each."""
    results: dict[str, dict[int, Result]] = {}
    for column, report in enumerate(reports):
        for result in report.results:
            results.setdefault(result.id, {})[column] = result
    width = max(map(len, results), default=0)
    if len(reports) == 1:
        yield from _listing(reports[0].results, width)
        return
    for column, report in enumerate(reports, 1):
        bases = Counter(r.basis for r in report.results if r.verdict is Verdict.PASS)
        counted = ", ".join(f"{count} {basis}" for basis, count in bases.most_common())
        passes = f"  (passes by basis: {counted})" * bool(bases)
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


def _listing(results: Sequence[Result], width: int) -> Iterator[Text]:
    """One subject's verdicts with their reasons. Many that share a reason take one line."""
    untried = (Verdict.UNSUPPORTED, Verdict.NOT_RUN)
    reasons = Counter((r.verdict, r.reason) for r in results if r.verdict in untried)
    folded = {reason: count for reason, count in reasons.items() if count > 3}
    for result in results:
        if (result.verdict, result.reason) in folded:
            continue
        word = mark(result) if result.verdict not in _SHORT else result.verdict.value
        why = result.reason if result.verdict in _SHORT else result.known or result.basis or ""
        line = f"{result.id:<{width}}  {result.clause.level:<6}  {one_line(why)}".rstrip()
        yield Text.assemble((f"{word:<13}", _STYLES.get(word, "dim")), " ", line)
    for (verdict, reason), count in folded.items():
        yield Text(f"{verdict:<13} {count} clauses: {one_line(reason)}", "dim")


def summary(reports: Sequence[SubjectReport]) -> Iterator[Text]:
    for report in reports:
        yield Text.assemble((one_line(report.target.name), "bold"), f": {tally(report.results)}")
        for note in report.notes:
            yield Text(f"  {printable(note)}")
