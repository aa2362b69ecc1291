"""Results as plain text. Whatever a subject wrote stays text, and cannot steer a terminal."""

from __future__ import annotations

import re
import shlex
import textwrap
from collections import Counter
from collections.abc import Sequence

from vecspec.conformance.results import Result
from vecspec.spec.verdicts import Verdict

BRIEF = 20
"""The most lines of a traceback in a short report."""
_GIST, _WIDTH = 300, 118


def printable(text: str) -> str:
    """Escape control characters, and anything else that a terminal or XML would not show."""
    return "".join(
        char if char.isprintable() or char in "\n\t" else char.encode("unicode_escape").decode()
        for char in text
    )


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def aligned(table: Sequence[Sequence[str]]) -> str:
    cells = [[one_line(cell) for cell in line] for line in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def narrowed(table: Sequence[Sequence[str]]) -> str:
    """A table that fits a terminal, without the columns of the rows that matter least."""
    columns = list(zip(*table, strict=True))
    rows = [column for column in columns if re.fullmatch(r"row \d+", column[0])]
    spare = [column for column in rows if not any(cell.endswith("  <") for cell in column)]
    if len(spare) == len(rows):  # the mark is on a call, or a loop's table is of one row
        spare = spare[1:]
    # A neighbour's ending may be what brought the fault about.
    spare.sort(key=lambda column: not re.search("terminated|truncated|done", " ".join(column[-2:])))
    dropped: list[int] = []
    while spare and sum(max(map(len, column)) + 2 for column in columns) > _WIDTH:
        columns.remove(column := spare.pop())
        dropped.append(int(column[0].removeprefix("row ")))
    named = f"row{'s' * (len(dropped) > 1)} {', '.join(map(str, sorted(dropped)))}"
    left_out = f"\n(left out for width: {named})" * bool(dropped)
    return aligned(list(zip(*columns, strict=True))) + left_out


def abridged(text: str, most: int | None) -> str:
    """Text in at most so many lines. A traceback says the most at its two ends."""
    lines = printable(text.strip("\n").rstrip()).split("\n")
    if most is None or len(lines) <= most:
        return "\n".join(lines)
    head, tail = most // 3, most - most // 3 - 1
    return "\n".join([*lines[:head], f"({len(lines) - head - tail} more lines)", *lines[-tail:]])


def gist(text: str) -> str:
    """A message on one line, cut short where a subject's own words run on."""
    line = one_line(text.strip())
    return line if len(line) <= _GIST else f"{line[: _GIST - 3]}..."


def counted(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def evidence_text(result: Result, most: int | None = None) -> str:
    """The calls, what was wrong, and any traceback. `most` asks for the short form of each."""
    finding = result.finding
    assert finding is not None
    message = abridged(finding.message.replace(" Hint: ", "\nHint: "), most and most // 2)
    table = narrowed(finding.table) if most else aligned(finding.table)
    parts = (table, message, abridged(finding.detail, most))
    return "\n\n".join(filter(None, parts))


def inheritance(base: str) -> str:
    return f"Inherited from {base}, which fails in the same way"


def reproduce_command(script: str) -> str:
    return f"python {one_line(shlex.quote(script))}"


def failure_text(result: Result, most: int | None = None) -> str:
    """The rule, how it was broken, and how to see it again."""
    lines = [evidence_text(result, most)]
    if result.inherited:
        lines.append(f"{inheritance(one_line(result.inherited))}.")
    if result.script:
        lines.append(f"Reproduce: {reproduce_command(result.script)}")
    body = "\n".join(lines)
    return f"{result.clause.rule}\n\n{textwrap.indent(body, '  ')}"


def tally(results: Sequence[Result]) -> str:
    """Such as `52 pass, 3 fail (2 known), 9 unsupported`."""
    counts = Counter(result.verdict for result in results)
    known = sum(result.known is not None for result in results)
    return ", ".join(
        f"{counts[verdict]} {verdict}"
        + f" ({known} known)" * (verdict is Verdict.FAIL and known > 0)
        for verdict in Verdict
        if counts[verdict] or verdict in (Verdict.PASS, Verdict.FAIL)
    )
