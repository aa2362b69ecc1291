"""The JSON report."""

from __future__ import annotations

import json
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from vecspec.conformance.reports.faults import each, faults
from vecspec.conformance.reports.reproduction import saved_failure
from vecspec.conformance.results import REPORT_FORMAT, Result, SubjectReport


def render_json(reports: Sequence[SubjectReport]) -> str:
    subjects = [
        {
            "name": report.target.name,
            "target": report.target.group,
            "traits": report.profile.traits.as_json(),
            "libraries": dict(report.profile.libraries),
            "edition": report.options.edition,
            "seed": report.options.settings.seed,
            "device": report.options.settings.device,
            "notes": report.notes,
            "results": [_result(report, result) for result in report.results],
            "outside": [_result(report, result) for result in report.outside],
            "faults": [[one.result.id for one in each([lead])] for lead in faults([report])],
        }
        for report in reports
    ]
    whole = {"format": REPORT_FORMAT, "vecspec": version("vecspec"), "subjects": subjects}
    return json.dumps(whole, indent=1) + "\n"


def _result(report: SubjectReport, result: Result) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "id": result.id,
        "level": result.clause.level,
        "verdict": result.verdict,
        "basis": result.basis,
        "rule": result.clause.rule,
    }
    if result.reason:
        entry["reason"] = result.reason
    if finding := result.finding:
        entry |= {"message": finding.message, "table": finding.table, "detail": finding.detail}
        entry |= {"known": result.known, "script": result.script, "inherited": result.inherited}
        entry["reproduction"] = saved_failure(report, result).as_json()
    return entry
