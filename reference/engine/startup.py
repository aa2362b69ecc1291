"""Builds an engine's rows, in this process and in workers that it starts."""

from __future__ import annotations

import numbers
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from time import thread_time
from typing import Any

from vecspec.reference.engine.crew import request
from vecspec.reference.engine.errors import (
    RowError,
    WorkerDied,
    name_rows,
)
from vecspec.reference.engine.placement import (
    count_slices,
    looks_heavy,
    may_spin,
    split,
    usable_cores,
)
from vecspec.reference.engine.resources import Resources
from vecspec.reference.engine.runner import Runner
from vecspec.reference.engine.shipping import dumps

# Starting an interpreter and importing a simulator can take far longer than any step.
IMPORT_SECONDS = 60.0


CONSTRUCTOR_SECONDS = 10.0


class Startup:
    """Places the rows by `num_workers` and `timeout`, and builds them there."""

    def __init__(
        self, resources: Resources, runner_type: type[Runner], timeout: float | None, threads: int
    ) -> None:
        self._resources, self._runner_type = resources, runner_type
        self.timeout, self._threads = timeout, threads

    def place(self, env_fns: list[Callable[[], Any]], num_workers: int | None) -> None:
        if num_workers == 0:
            self._resources.run_locally("construct", (env_fns,))
        elif num_workers is None and self.timeout is None:
            self._share_with_workers(env_fns)
        else:
            count = num_workers or count_slices(len(env_fns), usable_cores(), heavy=True)
            slices = split(len(env_fns), min(count, len(env_fns)))
            self._start(self._pack(env_fns, slices), processes=len(slices) + 1)
            self._start_constructors()
            timeout = at_least(self.timeout, CONSTRUCTOR_SECONDS)
            self._resources.crew.collect("construct", timeout, per_row=True)

    def _share_with_workers(self, env_fns: list[Callable[[], Any]]) -> None:
        """Keep the first slice here, and the others too if workers cannot or should not have it."""
        resources = self._resources
        began, modules = thread_time(), len(sys.modules)
        resources.run_locally("construct", (env_fns[:1],))
        seconds, imported = thread_time() - began, len(sys.modules) > modules
        heavy = looks_heavy(resources.local.envs[0], len(env_fns), seconds, imported=imported)
        cores = usable_cores() if os.name == "posix" else 1
        own, *others = split(len(env_fns), count_slices(len(env_fns), cores, heavy=heavy))
        if others:
            # The caller can build what a worker cannot. If it fails too, that error is raised.
            started = False
            with suppress(TypeError, RowError, WorkerDied):
                self._start(self._pack(env_fns, others), processes=len(others) + 1)
                self._start_constructors()
                started = True
            resources.run_locally("construct", (env_fns[1 : own.stop],))
            if started:
                with suppress(RowError, WorkerDied):
                    resources.crew.collect("construct", None)
                    return
            resources.crew.close(None)
        resources.run_locally("construct", (env_fns[len(resources.local.rows) :],))

    def _pack(
        self, env_fns: list[Callable[[], Any]], slices: list[range]
    ) -> list[tuple[range, bytes]]:
        parcels = []
        for rows in slices:
            try:
                parcels.append((rows, dumps((self._runner_type, env_fns[rows.start : rows.stop]))))
            except Exception as error:
                raise TypeError(
                    f"the constructors of {name_rows(rows)} cannot be sent to a worker ({error}). "
                    "Create what cannot be pickled inside the constructor, or pass num_workers=0"
                ) from error
        return parcels

    def _start(self, parcels: list[tuple[range, bytes]], processes: int) -> None:
        spin = may_spin(processes)
        self._resources.crew.start(
            parcels, self._resources.shared_file(), spin=spin, threads=self._threads
        )

    def _start_constructors(self) -> None:
        self._resources.crew.collect("its imports", at_least(self.timeout, IMPORT_SECONDS))
        for worker in self._resources.crew.workers:
            worker.send(request("construct"))


def at_least(timeout: float | None, seconds: float) -> float | None:
    return None if timeout is None else max(timeout, seconds)


def checked_constructors(
    env_fns: Iterable[Callable[[], Any]], num_workers: object, timeout: object
) -> list[Callable[[], Any]]:
    if not isinstance(env_fns, Iterable):
        raise TypeError(f"env_fns must be a list with one constructor a row, not {env_fns!r}")
    constructors = list(env_fns)
    if not constructors:
        raise ValueError("env_fns is empty; pass one constructor for each row")
    for row, env_fn in enumerate(constructors):
        if not callable(env_fn):
            raise TypeError(
                f"env_fns[{row}] is {env_fn!r}, which cannot be called; "
                "pass a function that builds the env of that row"
            )
    if num_workers is not None:
        if isinstance(num_workers, bool) or not isinstance(num_workers, numbers.Integral):
            raise TypeError(f"num_workers must be None or a whole number, not {num_workers!r}")
        if int(num_workers) < 0:
            raise ValueError(f"num_workers must be 0 or more, not {num_workers}")
    if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
        raise ValueError(f"timeout must be None or a positive number of seconds, not {timeout!r}")
    return constructors
