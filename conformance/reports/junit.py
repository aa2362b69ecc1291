"""The JUnit XML report: a suite for each subject and a case for each clause."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from xml.etree import ElementTree

from vecspec.conformance.reports.text import failure_text, one_line, printable
from vecspec.conformance.results import Result, SubjectReport
from vecspec.spec.verdicts import Verdict


def render_junit(reports: Sequence[SubjectReport], counts: Callable[[Result], bool]) -> str:
    """`counts` says which failures fail the check. The others are shown as skipped."""
    root = ElementTree.Element("testsuites", name="vecspec")
    for report in reports:
        name = one_line(report.target.name)
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        deaths = (result for result in report.outside if result.finding and result.finding.fatal)
        for result in (*report.results, *deaths):
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=result.id)
            if result.verdict is not Verdict.PASS:
                _explain(case, result, counts(result))
        _count(suite)
    _count(root)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=False).join(
        ['<?xml version="1.0" encoding="utf-8"?>\n', "\n"]
    )


def _explain(case: ElementTree.Element, result: Result, counts: bool) -> None:
    kind, text = str(result.verdict), printable(result.reason)
    tag = "error" if result.verdict is Verdict.ERROR else "skipped"
    message = f"{kind}: {text.strip().splitlines()[-1] if text.strip() else ''}"
    if result.finding:
        kind, text, message = result.clause.level, failure_text(result), result.finding.message
        if counts:
            tag = "failure"
        elif result.known is None:
            message = f"fail, not counted without --strict: {message}"
        else:
            message = f"known failure ({result.known}): {message}"
    ElementTree.SubElement(case, tag, type=str(kind), message=one_line(message)).text = text


def _count(element: ElementTree.Element) -> None:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in tags.items():
        element.set(attribute, str(len(list(element.iter(tag)))))
