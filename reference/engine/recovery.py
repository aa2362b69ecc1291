"""What `on_failure="restart"` remembers in order to rebuild a row, and when it gives up."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from vecspec.reference.engine.commands import Command
from vecspec.reference.engine.errors import name_rows
from vecspec.reference.engine.launcher import Launcher
from vecspec.reference.engine.options import Options
from vecspec.reference.engine.process import WorkerProcess
from vecspec.reference.engine.runner import NO_ROW
from vecspec.reference.engine.stream import Job

# The kinds of job that make a new worker ready, and then each of its rows.
SET_UP, RESTART = "set up", "restart"
MOST_RESTARTS = 5


class Recovery:
    """Makes the jobs that bring a row back. The engine tells it what the rows were given."""

    def __init__(self, launcher: Launcher, options: Options) -> None:
        self._launcher, self._options = launcher, options
        self.preparations: list[tuple[str, tuple[Any, ...]]] = []
        self._attributes: dict[str, dict[int, Any]] = {}
        self._seeds: dict[int, np.random.SeedSequence] = {}
        self._failures: Counter[int] = Counter()
        self._news: list[str] = []

    def note_attribute(self, name: str, values: dict[int, Any]) -> None:
        # They are set again in the order of their last setting.
        self._attributes[name] = self._attributes.pop(name, {}) | values

    def note_seeds(self, seeds: Sequence[int | None]) -> None:
        for row, seed in enumerate(seeds):
            if seed is not None:
                self._seeds[row] = np.random.SeedSequence(seed)

    def note_step(self, row: int) -> None:
        """The row's env has really stepped, so its earlier failures no longer count."""
        self._failures.pop(row, None)

    def allows(self, error: Exception, blamed: Iterable[int], lost: range) -> bool:
        """Count a failure against the `blamed` rows, and say whether to rebuild the `lost` ones."""
        for row in blamed:
            self._failures[row] += 1
            if self._failures[row] > MOST_RESTARTS:
                del self._failures[row]
                error.add_note(
                    f"Row {row} was rebuilt {MOST_RESTARTS} times, and never completed a step."
                )
                return False
        cause = str(error).partition("\n")[0].partition(". ")[0]
        self._news.append(f"rebuilding {name_rows(lost)}, because {cause}")
        return True

    def announce(self) -> None:
        """Warn of the restarts so far. A warning may raise, so this waits for a safe moment."""
        while self._news:
            warnings.warn(self._news.pop(0), RuntimeWarning, stacklevel=2)

    def restart(self, row: int, *, rebuild: bool, remote: bool) -> Job:
        """The job that begins a new episode in a row, and if need be builds its env first."""
        attributes = {name: each[row] for name, each in self._attributes.items() if row in each}
        # The row's own seed would repeat its first episodes, and perhaps the failure.
        known = self._seeds.get(row)
        seed = None if known is None else int(known.spawn(1)[0].generate_state(1)[0] >> 1)
        args = (rebuild, attributes, seed)
        command = Command.of("restart", *args) if remote else Command("restart", args)
        return Job(RESTART, row, command, 2 * self._options.constructor_seconds)

    def replace(self, index: int, old: WorkerProcess) -> tuple[WorkerProcess, list[Job]]:
        """Start a worker in place of `old`, with the jobs that make it what `old` was."""
        options, rows = self._options, old.rows
        old.end(grace=0)
        commands = [
            *(Command("its imports", (), load) for load in self._launcher.briefings([rows])),
            Command.of("construct"),
            *(Command.of(name, *args) for name, args in self.preparations),
        ]
        seconds = max(options.import_seconds, len(rows) * options.constructor_seconds)
        jobs = [Job(SET_UP, NO_ROW, command, seconds) for command in commands]
        return self._launcher.start(index, rows), jobs
