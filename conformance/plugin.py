"""The pytest plugin: gathers the items of `clause_tests` into one table and into reports.

pytest loads it in every project, so it imports nothing of the kit until such an item has run.
"""

from __future__ import annotations

import base64
import pickle
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from vecspec.conformance.results import SubjectReport

ATTRIBUTE = "vecspec_result"


def pack(report: SubjectReport) -> str:
    """As text, which xdist carries from a worker along with the test's report."""
    return base64.b64encode(pickle.dumps(report)).decode()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("vecspec")
    for name in ("json", "html"):
        text = f"write the results of clause_tests as {name.upper()}"
        group.addoption(f"--vecspec-{name}", type=Path, metavar="PATH", help=text)


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Collector(config), "vecspec-collector")


class _Collector:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._packed: list[tuple[str, str]] = []
        self._reports: list[SubjectReport] = []
        self._obstacles: list[str] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Generator[None, Any, None]:
        outcome = yield
        if call.when == "call" and hasattr(item, ATTRIBUTE):
            setattr(outcome.get_result(), ATTRIBUTE, getattr(item, ATTRIBUTE))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, ATTRIBUTE) and not hasattr(self._config, "workerinput"):
            self._packed.append((report.nodeid.partition("[")[0], getattr(report, ATTRIBUTE)))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._packed:
            return
        from vecspec.conformance.files import write_reports
        from vecspec.conformance.gate import deaths, obstacles
        from vecspec.conformance.reports.html import render_html
        from vecspec.conformance.reports.json import render_json
        from vecspec.conformance.results import merged

        parts = [(test, pickle.loads(base64.b64decode(text))) for test, text in self._packed]
        self._reports = merged(parts)
        # Items that were all skipped must not look like a pass, unless the user picked just those.
        whole = [r for r in self._reports if r.is_whole]
        self._obstacles = [*deaths(self._reports), *obstacles(whole)]
        self._obstacles += write_reports(
            (self._config.getoption(f"vecspec_{name}"), render(self._reports))
            for name, render in (("json", render_json), ("html", render_html))
        )
        if self._obstacles and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._reports:
            return
        from vecspec.conformance.reports import terminal
        from vecspec.conformance.reports.text import one_line

        terminalreporter.section("vecspec")
        for line in (*terminal.matrix(self._reports), "", *terminal.summary(self._reports)):
            terminalreporter.line(str(line))
        for line in self._obstacles:
            terminalreporter.line(one_line(line), red=True)
