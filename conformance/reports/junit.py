"""The JUnit XML report: a suite for each subject and a case for each clause, failures first.

It keeps to `junit-10.xsd`, the schema of Jenkins's xUnit plugin.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from xml.etree import ElementTree

from vecspec.conformance.reports.faults import each, faults
from vecspec.conformance.reports.text import failure_text, one_line, printable
from vecspec.conformance.results import Result, SubjectReport
from vecspec.spec.verdicts import Verdict

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error"}


def render_junit(reports: Sequence[SubjectReport], counts: Callable[[Result], bool]) -> str:
    """`counts` says which failures fail the check. The others are shown as skipped."""
    total = _time(sum(report.seconds for report in reports))
    root = ElementTree.Element("testsuites", name="vecspec", time=total)
    for report in reports:
        name = one_line(report.target.name)
        suite = ElementTree.SubElement(root, "testsuite", name=name, time=_time(report.seconds))
        for result in _cases(report):
            case = ElementTree.SubElement(
                suite, "testcase", classname=name, name=result.id, time=_time(result.seconds)
            )
            if result.verdict is not Verdict.PASS:
                _explain(case, result, counts(result))
        _count(suite, _COUNTED | {"skipped": "skipped"})
    _count(root, _COUNTED)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=False).join(
        ['<?xml version="1.0" encoding="utf-8"?>\n', "\n"]
    )


def _cases(report: SubjectReport) -> list[Result]:
    """Of the failures outside the selection, only hangs and crashes count."""
    failures = (fault.result for fault in each(faults([report])))
    return [
        *(r for r in failures if r.finding and (r.finding.fatal or r not in report.outside)),
        *(result for result in report.results if not result.finding),
    ]


def _explain(case: ElementTree.Element, result: Result, counts: bool) -> None:
    kind, text = str(result.verdict), printable(result.reason)
    tag = "error" if result.verdict is Verdict.ERROR else "skipped"
    message = f"{kind}: {text.strip().splitlines()[-1] if text.strip() else ''}"
    if result.finding:
        kind, text, message = result.clause.level, failure_text(result), result.finding.message
        if result.inherited:
            message = f"inherited from {result.inherited}: {message}"
        if counts:
            tag = "failure"
        elif result.known is None:
            message = f"fail, not counted without --strict: {message}"
        else:
            message = f"known failure ({result.known}): {message}"
    ElementTree.SubElement(case, tag, type=str(kind), message=one_line(message)).text = text


def _count(element: ElementTree.Element, tags: dict[str, str]) -> None:
    for attribute, tag in tags.items():
        element.set(attribute, str(len(list(element.iter(tag)))))


def _time(seconds: float) -> str:
    return f"{seconds:.3f}"
