"""Results as plain text. Whatever a subject wrote stays text, and cannot steer a terminal."""

from __future__ import annotations

import shlex
import textwrap
from collections import Counter
from collections.abc import Sequence

from vecspec.conformance.results import Result
from vecspec.spec.verdicts import Verdict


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


def reproduce_line(result: Result, indent: str = "") -> str:
    if result.script is None:
        return ""
    return f"\n{indent}Reproduce: python {one_line(shlex.quote(result.script))}"


def failure_text(result: Result) -> str:
    """The rule, how it was broken, and how to see it again."""
    finding = result.finding
    assert finding is not None
    parts = (aligned(finding.table), printable(finding.message), printable(finding.detail.strip()))
    body = "\n\n".join(filter(None, parts)) + reproduce_line(result)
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
