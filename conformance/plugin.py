"""The pytest plugin: gathers the items of `clause_tests` into one summary and into reports.

pytest loads it in every project, so it imports nothing of the kit until such an item has run or
one of its options is given.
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
_REPORTS = {"json": "JSON", "html": "one HTML page", "markdown": "a Markdown summary"}


def pack(report: SubjectReport) -> str:
    """As text, which xdist carries from a worker along with the test's report."""
    return base64.b64encode(pickle.dumps(report)).decode()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("vecspec")
    for name, kind in _REPORTS.items():
        text = f"write the results of clause_tests as {kind}"
        group.addoption(f"--vecspec-{name}", type=Path, metavar="PATH", help=text)
    text = "list today's failures of clause_tests as known, keeping the file's reasons"
    group.addoption("--vecspec-write-known-failures", type=Path, metavar="PATH", help=text)
    text = "end with every clause's verdict on every subject, as -v does"
    group.addoption("--vecspec-table", action="store_true", help=text)


def pytest_configure(config: pytest.Config) -> None:
    given = (config.getoption(f"vecspec_{name}") for name in (*_REPORTS, "write_known_failures"))
    # A test may change the working directory.
    *paths, listing = (path and config.invocation_params.dir / path for path in given)
    if (any(paths) or listing) and not hasattr(config, "workerinput"):
        _prepare(paths, listing)
    config.pluginmanager.register(_Collector(config, paths, listing), "vecspec-collector")


def _prepare(paths: list[Path | None], listing: Path | None) -> None:
    """Refuse a path that cannot be written now, and not after the tests."""
    from vecspec.conformance.errors import CannotCheck
    from vecspec.conformance.files import check_writable

    try:
        check_writable(*paths)
        if listing:
            from vecspec.conformance.known_failures_writer import check_listable, ensure_exists

            check_listable(listing, beside=paths)
            ensure_exists(listing)  # a test may already name it as its known failures
    except CannotCheck as error:
        raise pytest.UsageError(f"vecspec: {error}") from None


class _Collector:
    def __init__(
        self, config: pytest.Config, paths: list[Path | None], listing: Path | None
    ) -> None:
        self._config, self._paths, self._listing = config, paths, listing
        self._packed: list[tuple[str, str]] = []
        self._reports: list[SubjectReport] = []
        self._obstacles: list[str] = []
        self._told: list[str] = []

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
        from vecspec.conformance.reports.markdown import render_markdown
        from vecspec.conformance.results import merged

        parts = [(test, pickle.loads(base64.b64decode(text))) for test, text in self._packed]
        self._reports = merged(parts)
        # Items that were all skipped must not look like a pass, unless the user picked just those.
        whole = [r for r in self._reports if r.is_whole]
        self._obstacles = [*deaths(self._reports), *obstacles(whole)]
        interrupted = session.exitstatus == pytest.ExitCode.INTERRUPTED
        remarks = [*self._obstacles, *["The run was interrupted."] * interrupted]
        texts = (
            render_json(self._reports),
            render_html(self._reports, remarks),
            render_markdown(self._reports, remarks),
        )
        self._obstacles += write_reports(zip(self._paths, texts, strict=True))
        if self._listing and interrupted:
            self._told.append(f"{self._listing} is left as it was, since the run did not finish.")
        elif self._listing:
            self._list_failures(self._listing)
        if self._obstacles and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _list_failures(self, path: Path) -> None:
        from vecspec.conformance.errors import CannotCheck
        from vecspec.conformance.known_failures_writer import write_known_failures

        try:
            self._told += write_known_failures(path, self._reports)
        except CannotCheck as error:
            self._obstacles.append(str(error))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._reports:
            return
        from vecspec.conformance.reports import terminal
        from vecspec.conformance.reports.text import one_line

        terminalreporter.section("vecspec")
        table = self._config.getoption("vecspec_table") or self._config.getoption("verbose") > 0
        # pytest has shown the tables of the failures. Its output is read from the end.
        for line in (
            *((*terminal.matrix(self._reports), "") if table else ()),
            *terminal.brief(self._reports, tables=False),
            *terminal.summary(self._reports),
            *map(one_line, self._told),
        ):
            terminalreporter.line(str(line))
        for line in self._obstacles:
            terminalreporter.line(one_line(line), red=True)
