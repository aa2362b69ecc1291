"""Builds an engine's rows, in this process and in workers that it starts."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import thread_time
from typing import Any

from vecspec.reference.engine import surroundings
from vecspec.reference.engine.commands import Command
from vecspec.reference.engine.errors import RowError, WorkerDied
from vecspec.reference.engine.launcher import Launcher
from vecspec.reference.engine.options import AUTO, Options
from vecspec.reference.engine.placement import (
    count_slices,
    looks_heavy,
    may_spin,
    split,
    usable_cores,
)
from vecspec.reference.engine.resources import Resources

_CONSTRUCT = Command.of("construct")


class Startup:
    """Places the rows as the options say, and builds them there."""

    def __init__(self, resources: Resources, launcher: Launcher, options: Options) -> None:
        self._resources, self._launcher, self._options = resources, launcher, options
        self._crew = resources.crew

    def place(self, env_fns: list[Callable[[], Any]]) -> None:
        options, count = self._options, len(env_fns)
        if options.only_workers:
            wanted = options.num_workers
            if wanted is None or isinstance(wanted, str):
                wanted = count_slices(count, usable_cores(), heavy=True)
            slices = split(count, min(wanted, count, options.max_workers or count))
            self._start(slices)
            self._finish([])
        elif options.num_workers == AUTO:
            self._share_with_workers(env_fns)
        else:
            self._construct(env_fns)

    def _share_with_workers(self, env_fns: list[Callable[[], Any]]) -> None:
        """Keep the first slice here, and the others too if workers cannot or should not have it."""
        local, count = self._resources.local, len(env_fns)
        began, modules = thread_time(), len(sys.modules)
        self._construct(env_fns[:1])
        seconds, imported = thread_time() - began, len(sys.modules) > modules
        heavy = looks_heavy(local.envs[0], seconds, imported=imported)
        cores = usable_cores() if os.name == "posix" else 1
        cores = min(cores, 1 + (self._options.max_workers or cores))
        own, *others = split(count, count_slices(count, cores, heavy=heavy))
        if others:
            before = surroundings.survey(env_fns[: own.stop], local.envs)
            # The caller can build what a worker cannot. If it fails too, that error is raised.
            started = False
            with suppress(TypeError, RowError, WorkerDied):
                self._start(others)
                started = True
            self._construct(env_fns[1 : own.stop])
            if started:
                after = surroundings.survey(env_fns[: own.stop], local.envs)
                with suppress(RowError, WorkerDied):
                    self._finish([surroundings.Report(before, after)])
                    return
            self._crew.close(math.inf)
        self._construct(env_fns[len(local.rows) :])

    def _construct(self, env_fns: Sequence[Callable[[], Any]]) -> None:
        self._resources.run_locally(Command("construct", (env_fns,)))

    def _start(self, slices: list[range]) -> None:
        """Start a worker for each slice, and set it to build its rows."""
        launcher, workers = self._launcher, self._crew.workers
        briefings = launcher.briefings(slices)
        spin = may_spin(len(slices) + 1)
        launcher.make_room(self._resources.shared_file(), len(slices), spin=spin)
        for index, rows in enumerate(slices):
            workers.append(launcher.start(index, rows))
        for worker, briefing in zip(workers, briefings, strict=False):
            worker.send(briefing)
        self._crew.collect("its imports", self._options.import_seconds, [])
        for worker in workers:
            worker.send(_CONSTRUCT.encoded)

    def _finish(self, own: list[surroundings.Report]) -> None:
        seconds = self._options.constructor_seconds
        theirs = self._crew.collect("construct", seconds, [], per_row=True)
        for worker in self._crew.workers:
            worker.note_simulators()
        if not self._options.forks:
            surroundings.warn_of_settings(theirs)
        surroundings.warn_of_copies([*own, *theirs])
