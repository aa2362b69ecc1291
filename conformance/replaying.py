"""Runs a saved failure again."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.reports import terminal
from vecspec.conformance.reports.reproduction import Saved
from vecspec.conformance.reports.text import one_line, printable
from vecspec.conformance.results import Result, SubjectReport
from vecspec.conformance.runner import Runner
from vecspec.spec.clause import clauses
from vecspec.spec.verdicts import Verdict


def replay(saved: Mapping[str, Any], isolation: str | None = None) -> int:
    """Run a saved program and print the result.

    Returns 1 while its clause fails, 0 once it passes, and 2 if it cannot be run. `isolation`
    is the command's option; without it, that of the saved check holds.
    """
    try:
        return replay_saved(Saved.from_json(saved), isolation)
    except CannotCheck as error:
        terminal.console(stderr=True).print(f"vecspec: {printable(str(error))}")
        return 2


def replay_saved(saved: Saved, isolation: str | None) -> int:
    if isolation is not None:
        saved = replace(saved, options=replace(saved.options, isolation=isolation))
    item = clauses(saved.options.edition)[saved.clause]
    runner = Runner(saved.target, saved.options, [item])
    with closing(runner.host):
        result = _rerun(runner, saved) if saved.program else runner.result(item)
    result.edition, console = saved.options.edition, terminal.console()
    for block in terminal.failures(
        [SubjectReport(saved.target, saved.options, runner.profile, [result])]
    ):
        console.print(block)
    if result.verdict not in (Verdict.FAIL, Verdict.ERROR):
        why = "the fault is gone" if result.verdict is Verdict.PASS else result.reason
        console.print(one_line(f"{result.verdict}  {result.id}  {saved.target.name}: {why}"))
    return {Verdict.PASS: 0, Verdict.FAIL: 1}.get(result.verdict, 2)


def _rerun(runner: Runner, saved: Saved) -> Result:
    assert saved.program is not None
    evidence = runner.rerun(saved.program, saved.clause)
    findings = [*evidence.findings, *evidence.suspects]
    claimed = [found for found in evidence.suspects if saved.clause in found.claims]
    own = [finding for finding in findings if finding.clause == saved.clause] + claimed
    if own:
        return Result(saved.clause, Verdict.FAIL, finding=replace(own[0], clause=saved.clause))
    if findings and evidence.verdict is not Verdict.PASS:
        reason = f"the program now stops at {findings[0].clause}: {findings[0].message}"
        return Result(saved.clause, Verdict.NOT_EXERCISED, reason)
    return Result(saved.clause, evidence.verdict, evidence.reason)
