"""The HTML report: one page without scripts. It opens on the failures; every verdict follows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

from vecspec.conformance.reports.digest import AKIN, FEW, GAPS, Digest, standing
from vecspec.conformance.reports.faults import Fault
from vecspec.conformance.reports.reproduction import saved_failure, script_code
from vecspec.conformance.reports.text import (
    aligned,
    counted,
    gist,
    inheritance,
    printable,
    reproduce_command,
)
from vecspec.conformance.results import Result, SubjectReport
from vecspec.spec.clause import clauses
from vecspec.spec.traits import spell
from vecspec.spec.verdicts import WORTH, Verdict

_SIGNS: dict[str, str] = {
    Verdict.UNSUPPORTED: "\N{EN DASH}",
    Verdict.NOT_EXERCISED: "n/e",
    Verdict.NOT_RUN: "n/r",
}
_NARROW_SIGNS = _SIGNS | {
    Verdict.PASS: "\N{CHECK MARK}",
    Verdict.FAIL: "\N{BALLOT X}",
    Verdict.ERROR: "!",
    "known": "k",
}
_MOST_WIDE = 20
"""With more subjects than this, signs stand for words, so that forty columns fit a laptop."""
_MOST_OPEN = 3
"""With more faults than this, only the worst is open, so that the list of them is in view."""


def _text(text: str) -> str:
    return escape(printable(text))


def _prose(text: str) -> str:
    """Words in backticks are set as code."""
    parts = _text(text).split("`")
    if len(parts) % 2 == 0:
        return _text(text)
    return "".join(f"<code>{part}</code>" if n % 2 else part for n, part in enumerate(parts))


def render_html(reports: Sequence[SubjectReport], remarks: Sequence[str] = ()) -> str:
    """`remarks` are what else decided the exit status."""
    style = files("vecspec.conformance.reports").joinpath("report.css").read_text(encoding="utf-8")
    digest = Digest(reports)
    about = reports[0].target.name if len(reports) == 1 else counted(len(reports), "subject")
    title = f"vecspec: {digest.headline}"
    signs = _NARROW_SIGNS if len(reports) > _MOST_WIDE else _SIGNS
    legend = ", ".join(f"{sign} {kind}" for kind, sign in signs.items())
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title>\n<style>\n{style}</style>\n</head>\n<body>\n<main>",
            f'<h1>{title}</h1>\n<p class="faint">{_text(about)}</p>',
            *(f'<p class="remark">{_text(remark)}</p>' for remark in remarks),
            *_failures(digest),
            *_gaps(digest),
            *_subjects(digest),
            "<h2>Every verdict</h2>",
            f'<p class="faint">Open a cell for its rule and its evidence. {legend}.</p>',
            '<p><label><input type="checkbox" id="only"> Only clauses that fail</label></p></main>',
            *_matrix(reports, signs),
            "</body>\n</html>\n",
        ]
    )


def _failures(digest: Digest) -> Iterator[str]:
    tabled = [fault for fault in digest.new if digest.in_full(fault)]
    opened = tabled if len(tabled) <= _MOST_OPEN else tabled[:1]
    for title, some in [
        ("", digest.serious),
        (digest.lesser_title, digest.lesser),
        *((inheritance(base), some) for base, some in digest.inherited.items()),
        ("The kit or the adapter broke", digest.errors),
    ]:
        if some and title:
            yield f"<h2>{_text(title)}</h2>"
        for fault in some:
            yield _card(digest, fault, any(fault is one for one in opened))
    if digest.known:
        cards = "".join(_card(digest, fault) for fault in digest.known)
        if len(digest.known) > FEW:
            cards = f"<details><summary>Show all {len(digest.known)}</summary>{cards}</details>"
        yield f"<h2>Known failures</h2>{cards}"


def _card(digest: Digest, fault: Fault, is_open: bool = False) -> str:
    result = fault.result
    told = result.finding.message if result.finding else result.reason.strip().rpartition("\n")[2]
    others = len(fault.akin) if result.finding else len({r.id for _, r in fault.cases}) - 1
    labels = (
        result.clause.level,
        "outside the selection" * fault.outside,
        f"and {counted(others, 'other clause')}" * bool(others),
        digest.on(fault.subjects),
    )
    head = (
        f"<b>{result.id}</b> <small>{_text(' · '.join(filter(None, labels)))}</small>"
        f'<span class="gist">{_text(gist(result.known or told))}</span>'
    )
    parts = [f"<p>{_prose(result.clause.rule)}</p>", *_evidence(fault.report, result)]
    if len(fault.subjects) > 1:
        parts.append(f'<p class="faint">On {_text(", ".join(fault.subjects))}.</p>')
    if fault.akin:
        parts += [f"<p>{AKIN}:</p>", *(_card(digest, other) for other in fault.akin)]
    kind = standing(result) + " light" * bool(result.finding and not fault.weighty)
    opening = f'<details class="card {kind}"{" open" * is_open}>'
    return f"{opening}<summary>{head}</summary>{''.join(parts)}</details>"


def _evidence(report: SubjectReport, result: Result) -> Iterator[str]:
    finding = result.finding
    if finding is None:
        yield f"<pre>{_text(result.reason)}</pre>" if result.reason else ""
        return
    if finding.table:
        yield f"<pre>{_text(aligned(finding.table))}</pre>"
    yield f'<p class="message">{_text(finding.message)}</p>'
    if finding.detail:
        yield f"<pre>{_text(finding.detail)}</pre>"
    yield f"<p>Why it matters: {_prose(result.clause.reason)}</p>"
    if result.inherited:
        yield f"<p>{_text(inheritance(result.inherited))}.</p>"
    if result.known is not None:
        yield f"<p>Known failure: {_text(result.known or 'no reason given')}</p>"
    command = f": <code>{_text(reproduce_command(result.script))}</code>" if result.script else ""
    script = _text(script_code(saved_failure(report, result), result))
    yield f"<details><summary>Reproduce{command}</summary><pre>{script}</pre></details>"


def _gaps(digest: Digest) -> Iterator[str]:
    if digest.gaps:
        yield f"<h2>{GAPS}</h2>"
    for gap in digest.gaps:
        head = f"{gap.what} <small>{_text(digest.on(gap.subjects))}</small>"
        head += f'<span class="gist">{_text(gist(gap.reason))}</span>'
        told = (gap.reason, ", ".join(gap.clauses), f"On {', '.join(gap.subjects)}.")
        body = "".join(f"<p>{_text(part)}</p>" for part in told)
        yield f'<details class="card not-exercised"><summary>{head}</summary>{body}</details>'


def _subjects(digest: Digest) -> Iterator[str]:
    reports, counts = digest.reports, digest.counts
    heads = "".join(f"<th>{kind}</th>" for kind in counts)
    yield f'<h2>Subjects</h2><table class="subjects"><tr><th></th>{heads}</tr>'
    for number, report in enumerate(reports):
        traits = report.profile.traits.as_json().items()
        facts = [
            *report.notes,
            ", ".join(f"{name} {version}" for name, version in report.profile.libraries),
            ", ".join(f"{name}={spell(value)}" for name, value in traits if value),
        ]
        body = "".join(f'<p class="faint">{_text(fact)}</p>' for fact in facts if fact)
        name = f"{number + 1}. " * (len(reports) > 1) + _text(report.target.name)
        about = f"<details{' open' * (len(reports) == 1)}><summary>{name}</summary>{body}</details>"
        cells = (
            f'<td class="{kind}">{column[number]}</td>' if column[number] else "<td></td>"
            for kind, column in counts.items()
        )
        yield f"<tr><th>{about}</th>{''.join(cells)}</tr>"
    yield "</table>"


def _matrix(reports: Sequence[SubjectReport], signs: dict[str, str]) -> Iterator[str]:
    """With one subject, there is room for each rule beside its verdict."""
    results = [{result.id: result for result in report.results} for report in reports]
    shown = {result.id: result.clause for report in reports for result in report.results}
    checked = [shown[id] for id in clauses() if id in shown]
    alone = len(reports) == 1
    layout = "one" if alone else "many" + " narrow" * (len(reports) > _MOST_WIDE)
    yield f'<div class="matrix {layout}"><table>'
    if not alone:
        names = (_text(report.target.name) for report in reports)
        columns = "".join(
            f'<th scope="col" title="{name}"><span>{number}. {name}</span></th>'
            for number, name in enumerate(names, 1)
        )
        yield f'<thead><tr><th scope="col">clause</th>{columns}</tr></thead>'
    for contract, items in itertools.groupby(checked, lambda item: item.contract):
        rest = f'<td colspan="{len(reports) + alone}"></td>'
        yield f'<tbody><tr class="contract"><th>{contract}</th>{rest}</tr>'
        for item in items:
            level = "" if item.level == "MUST" else f" <small>{item.level}</small>"
            yield f'<tr><th scope="row">{item.id.partition("/")[2]}{level}</th>'
            for report, one in zip(reports, results, strict=True):
                yield _cell(report, one[item.id], signs) if item.id in one else "<td></td>"
            yield f'<td class="rule">{_prose(item.rule)}</td>' * alone + "</tr>"
        yield "</tbody>"
    yield "</table></div>"


def _cell(report: SubjectReport, result: Result, signs: dict[str, str]) -> str:
    item, kind = result.clause, standing(result)
    parts = [
        f"<h3>{item.id} <small>{item.level}</small></h3>",
        f"<p><b>{result.verdict}</b> on {_text(report.target.name)}</p>",
        f"<p>{_prose(item.rule)}</p>",
    ]
    if result.basis:
        worth = "" if result.finding else _prose(WORTH[result.basis])
        parts.append(f"<p>Basis: <b>{result.basis}</b>. {worth}</p>")
    panel = f'<div class="panel">{"".join([*parts, *_evidence(report, result)])}</div>'
    sign = signs.get(kind, kind)
    return (
        f'<td class="{kind}"><details name="cell"><summary>{sign}</summary>{panel}</details></td>'
    )
