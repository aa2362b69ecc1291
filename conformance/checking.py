"""Checks several subjects side by side, and shows how far each has come."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from vecspec.conformance.follow_up.runner import FollowingUp
from vecspec.conformance.isolation.processes import cores
from vecspec.conformance.options import Options
from vecspec.conformance.reports import terminal
from vecspec.conformance.reports.text import one_line, tally
from vecspec.conformance.results import SubjectReport
from vecspec.conformance.runner import Runner
from vecspec.conformance.targets import Target
from vecspec.spec.clause import Clause

_LOG_SECONDS = 15.0


def check_all(
    targets: Sequence[Target], options: Options, selected: Sequence[Clause]
) -> tuple[list[SubjectReport], KeyboardInterrupt | None]:
    """After an interrupt, the reports hold what was known by then."""
    console = terminal.console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[label]}", markup=False),
    )
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)

    def check(runner: Runner) -> None:
        name = one_line(runner.target.name)
        task = progress.add_task(name, total=len(selected), label="")
        logged = time.monotonic()

        def advance(label: str) -> None:
            nonlocal logged
            progress.update(task, advance=1, label=label)
            if not console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                console.print(f"{name}: still checking, at {label}")

        runner.progress = advance
        with closing(runner.host):
            runner.survey()  # a target that cannot be checked gets its one message and no other
            if not console.is_terminal and not runner.host.cut_short:
                console.print(f"{name}: checking {len(runner.selected)} of the clauses")
            report = runner.report()
        progress.update(task, completed=len(selected), label=tally(report.results))

    runners = [FollowingUp(target, options, selected) for target in targets]
    # Subjects on one GPU would compete for its memory.
    threads = 1 if options.settings.device == "cuda" else min(4, cores())
    interrupt = None
    with progress, ThreadPoolExecutor(threads) as pool:
        try:
            for runner in runners:
                if ":" in runner.target.location:
                    runner.survey()  # a mistake in the last target must not cost the others' time
            for future in as_completed([pool.submit(check, runner) for runner in runners]):
                future.result()
        except KeyboardInterrupt as error:
            interrupt = error
        finally:
            for runner in runners:
                runner.host.stop()
            pool.shutdown(cancel_futures=True)
            for runner in runners:
                runner.host.close()
    return [runner.report() for runner in runners], interrupt
