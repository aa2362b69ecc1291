"""The arguments that say where an engine's rows run, and their checks."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from vecspec.reference.engine.compiled import row_loop

if TYPE_CHECKING:
    from multiprocessing.context import BaseContext

AUTO = "auto"
NumWorkers = int | Literal["auto"] | None
OnFailure = Literal["raise", "restart"]
_CONTEXTS = ("fork", "spawn", "forkserver")
# Starting an interpreter and importing a simulator can take far longer than any step.
_IMPORT_SECONDS = 60.0
_CONSTRUCTOR_SECONDS = 10.0


@dataclass(frozen=True)
class Options:
    """The faces describe most of these.

    `max_workers` caps whatever number the others lead to. Each fresh worker calls `worker_setup`
    before it unpickles its constructors.
    """

    num_workers: NumWorkers = None
    timeout: float | None = None
    buffer_dir: str | os.PathLike[str] | None = None
    worker_threads: int = 1
    context: str | BaseContext | None = None
    on_failure: OnFailure = "raise"
    max_workers: int | None = None
    worker_setup: Callable[[], None] | None = None

    def __post_init__(self) -> None:
        workers, timeout = self.num_workers, self.timeout
        if workers is not None and workers != AUTO:
            if not is_whole(workers):
                raise TypeError(
                    f"num_workers must be None, 'auto' or a whole number, not {workers!r}"
                )
            if int(workers) < 0:
                raise ValueError(f"num_workers must be 0 or more, not {workers}")
        if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
            raise ValueError(
                f"timeout must be None or a positive number of seconds, not {timeout!r}"
            )
        if self._start_method not in (None, *_CONTEXTS):
            raise ValueError(f"context is {self.context!r}; use one of {list(_CONTEXTS)}")
        if self.on_failure not in ("raise", "restart"):
            raise ValueError(f"on_failure is {self.on_failure!r}; use 'raise' or 'restart'")
        row_loop()  # refuses a bad choice before any row is built
        if os.name != "posix" and (self.only_workers or self.buffer_dir is not None):
            raise OSError(
                "workers and buffer_dir need a POSIX system. Pass num_workers=0 and no buffer_dir "
                "to step the rows in this process"
            )

    @property
    def _start_method(self) -> object:
        ask = getattr(self.context, "get_start_method", None)
        return ask() if ask else self.context

    @property
    def forks(self) -> bool:
        return self._start_method == "fork"

    @property
    def restarts(self) -> bool:
        return self.on_failure == "restart"

    @property
    def only_workers(self) -> bool:
        """Whether the caller steps no row. It could neither time one out nor outlive its crash."""
        guarded = self.timeout not in (None, math.inf) or self.restarts
        if self.num_workers is None:
            return guarded or self.context is not None
        return guarded if self.num_workers == AUTO else bool(self.num_workers)

    @property
    def call_seconds(self) -> float:
        return math.inf if self.timeout is None else self.timeout

    @property
    def import_seconds(self) -> float:
        return max(self.call_seconds, _IMPORT_SECONDS)

    @property
    def constructor_seconds(self) -> float:
        return max(self.call_seconds, _CONSTRUCTOR_SECONDS)


def is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def checked_constructors(env_fns: Iterable[Callable[[], Any]]) -> list[Callable[[], Any]]:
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
    return constructors
