"""The HTML report: one page without scripts, on which each cell opens to its rule and evidence."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

from vecspec.conformance.reports.reproduction import saved_failure, script_code
from vecspec.conformance.reports.text import aligned, printable, tally
from vecspec.conformance.results import Result, SubjectReport
from vecspec.spec.clause import clauses
from vecspec.spec.traits import spell
from vecspec.spec.verdicts import WORTH, Verdict

_SIGNS = {
    Verdict.PASS: "pass",
    Verdict.FAIL: "fail",
    Verdict.UNSUPPORTED: "\N{EN DASH}",
    Verdict.NOT_EXERCISED: "n/e",
    Verdict.NOT_RUN: "n/r",
    Verdict.ERROR: "error",
}


def _text(text: str) -> str:
    return escape(printable(text))


def render_html(reports: Sequence[SubjectReport]) -> str:
    style = files("vecspec.conformance.reports").joinpath("report.css").read_text(encoding="utf-8")
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>vecspec report</title>\n<style>\n{style}</style>\n</head>\n<body>",
            "<h1>vecspec report</h1>",
            *_subjects(reports),
            "<p>Open a cell for its rule and its reproduction. \N{EN DASH} unsupported, "
            "n/e not exercised, n/r not run, known: listed as a known failure.</p>",
            '<p><label><input type="checkbox" id="only"> Only clauses that fail</label></p>',
            *_matrix(reports),
            "</body>\n</html>\n",
        ]
    )


def _subjects(reports: Sequence[SubjectReport]) -> Iterator[str]:
    yield '<ol class="subjects">'
    for report in reports:
        traits = report.profile.traits.as_json().items()
        facts = [
            *report.notes,
            *(
                f"{r.id} fails outside the selection: {r.finding.message}"
                for r in report.outside
                if r.finding
            ),
            ", ".join(f"{name} {version}" for name, version in report.profile.libraries),
            ", ".join(f"{name}={spell(value)}" for name, value in traits if value),
        ]
        head = f"<b>{_text(report.target.name)}</b> {tally(report.results)}"
        body = "".join(f"<p>{_text(fact)}</p>" for fact in facts if fact)
        yield f"<li><details><summary>{head}</summary>{body}</details></li>"
    yield "</ol>"


def _matrix(reports: Sequence[SubjectReport]) -> Iterator[str]:
    results = [{result.id: result for result in report.results} for report in reports]
    shown = {result.id: result.clause for report in reports for result in report.results}
    checked = [shown[id] for id in clauses() if id in shown]
    names = (_text(report.target.name) for report in reports)
    columns = "".join(
        f'<th scope="col" title="{name}"><span>{number}. {name}</span></th>'
        for number, name in enumerate(names, 1)
    )
    yield f'<div class="matrix"><table><thead><tr><th scope="col">clause</th>{columns}</tr></thead>'
    for contract, items in itertools.groupby(checked, lambda item: item.contract):
        rest = f'<td colspan="{len(reports)}"></td>'
        yield f'<tbody><tr class="contract"><th>{contract}</th>{rest}</tr>'
        for item in items:
            level = "" if item.level == "MUST" else f" <small>{item.level}</small>"
            yield f'<tr><th scope="row">{item.id.partition("/")[2]}{level}</th>'
            for report, one in zip(reports, results, strict=True):
                yield _cell(report, one[item.id]) if item.id in one else "<td></td>"
            yield "</tr>"
        yield "</tbody>"
    yield "</table></div>"


def _cell(report: SubjectReport, result: Result) -> str:
    item, known = result.clause, result.known is not None
    parts = [
        f"<h2>{item.id} <small>{item.level}</small></h2>",
        f"<p><b>{result.verdict}</b> on {_text(report.target.name)}</p>",
        f"<p>{_text(item.rule)}</p>",
    ]
    if result.basis:
        worth = "" if result.finding else _text(WORTH[result.basis])
        parts.append(f"<p>Basis: <b>{result.basis}</b>. {worth}</p>")
    if finding := result.finding:
        script = script_code(saved_failure(report, result), result)
        where = f" (saved as <code>{_text(result.script)}</code>)" if result.script else ""
        parts += [
            f"<p>{_text(item.reason)}</p>",
            f"<p>Known failure: {_text(result.known or 'no reason given')}</p>" if known else "",
            f"<pre>{_text(aligned(finding.table))}</pre>" if finding.table else "",
            f"<p><b>{_text(finding.message)}</b></p>",
            f"<pre>{_text(finding.detail)}</pre>" if finding.detail else "",
            f"<p>To reproduce it, run this script{where}:</p>",
            f"<pre>{_text(script)}</pre>",
        ]
    elif result.reason:
        parts.append(f"<pre>{_text(result.reason)}</pre>")
    kind, sign = ("known", "known") if known else (result.verdict, _SIGNS[result.verdict])
    panel = f'<div class="panel">{"".join(parts)}</div>'
    return (
        f'<td class="{kind}"><details name="cell"><summary>{sign}</summary>{panel}</details></td>'
    )
