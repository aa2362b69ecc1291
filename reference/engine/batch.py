"""The engine: runs each command on every slice of the rows, wherever the slice lives."""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from gymnasium.error import ClosedEnvironmentError, ResetNeeded

from vecspec.reference.engine.crew import request
from vecspec.reference.engine.errors import (
    RowError,
    WorkerDied,
    WorkerTimeout,
)
from vecspec.reference.engine.memory import Buffers, Field, Layout, private_block
from vecspec.reference.engine.resources import Resources
from vecspec.reference.engine.runner import Runner
from vecspec.reference.engine.startup import (
    CONSTRUCTOR_SECONDS,
    IMPORT_SECONDS,
    Startup,
    at_least,
    checked_constructors,
)

_INTERRUPTED = "the previous call was interrupted, so the rows may be out of step"


@dataclass(frozen=True)
class Command:
    """A runner's method with its arguments, encoded once to be run many times."""

    name: str
    args: tuple[Any, ...]
    encoded: bytes

    @classmethod
    def of(cls, name: str, *args: Any) -> Command:
        return cls(name, args, request(name, *args))


class Engine:
    """Builds the rows and runs commands on them.

    `num_workers=0` keeps every row in this process, a number starts that many workers, and None
    chooses. `timeout` is the seconds that a worker may take over one command.
    """

    buffers: Buffers

    def __init__(
        self,
        env_fns: Iterable[Callable[[], Any]],
        runner_type: type[Runner],
        *,
        num_workers: int | None = None,
        timeout: float | None = None,
        buffer_dir: str | os.PathLike[str] | None = None,
        worker_threads: int = 1,
    ) -> None:
        constructors = checked_constructors(env_fns, num_workers, timeout)
        self.num_rows = len(constructors)
        self.timeout = None if timeout == math.inf else timeout
        self._local = runner_type(0, memoryview(bytearray(8)).cast("q"))
        self._resources = Resources(self._local, buffer_dir)
        self._workers = self._resources.crew.workers
        self._finalizer = weakref.finalize(self, self._resources.release_quietly, self.timeout)
        self._refusal: Callable[[], Exception] | None = None
        self._unanswered = False
        self._needs_reset: str | None = "reset() has not been called yet"
        try:
            startup = Startup(self._resources, runner_type, self.timeout, worker_threads)
            startup.place(constructors, num_workers)
        except BaseException:
            self.abandon()
            raise

    @property
    def worker_pids(self) -> tuple[int, ...]:
        return tuple(worker.process.pid for worker in self._workers)

    @property
    def local_envs(self) -> list[Any]:
        """The envs in this process, which are the first rows."""
        return self._local.envs

    @property
    def closed(self) -> bool:
        return not self._finalizer.alive

    @property
    def ready(self) -> bool:
        """Whether the rows can be stepped."""
        return not (self._refusal or self._needs_reset)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "this env holds buffers and processes, so it cannot be copied or pickled. "
            "Build another, and give it this one's state_dict()"
        )

    def become(self, runner_type: type[Runner]) -> None:
        """Hand the rows to another kind of runner, once it is known what they are."""
        self._exchange(
            "become",
            *self._encode("become", (runner_type,), ()),
            at_least(self.timeout, IMPORT_SECONDS),
        )

    def allocate(self, fields: Iterable[Field], plan: Any = None) -> Buffers:
        """Create the buffers, once, and call `attach(plan)` on every runner."""
        layout = Layout(fields)
        if self._workers or self._resources.buffer_dir is not None:
            file, offset = self._resources.shared_file(), self._resources.crew.links_bytes
            file.reserve(offset + layout.nbytes)
            block = file.map(offset, layout.nbytes)
        else:
            block = private_block(layout.nbytes)
        self.buffers = self._local.buffers = Buffers(layout, block)
        requests = [request("attach", layout, plan)] * len(self._workers) if self._workers else []
        self._exchange("attach", (plan,), requests, at_least(self.timeout, CONSTRUCTOR_SECONDS))
        return self.buffers

    def run(self, name: str, *args: Any, per_row: Sequence[Sequence[Any]] = ()) -> list[Any]:
        """Call a method on every runner, and return each runner's result.

        Each sequence in `per_row` has an item for every row. A runner receives the items of its
        own rows, as further arguments after `args`.
        """
        self.check_open()
        return self._exchange(name, *self._encode(name, args, per_row), self.timeout)

    def reset(
        self, name: str, *args: Any, per_row: Sequence[Sequence[Any]] = (), every_row: bool
    ) -> list[Any]:
        """As `run`, for a command that resets rows. Only a reset of every row allows stepping."""
        if every_row:
            self.check_open()
        else:
            self.check_ready()
        return self._advance(name, *self._encode(name, args, per_row))

    def step(
        self, command: Command | str, *args: Any, per_row: Sequence[Sequence[Any]] = ()
    ) -> list[Any]:
        """As `run`, for a command that advances rows. If it fails, a full reset must follow."""
        if self._needs_reset or self._refusal:
            self.check_ready()
        if isinstance(command, str):
            return self._advance(command, *self._encode(command, args, per_row))
        return self._advance(command.name, command.args, [command.encoded] * len(self._workers))

    def set_attr(self, name: str, values: Any) -> None:
        """Give each row its item of a list or tuple, or else `values` itself."""
        each = values if isinstance(values, list | tuple) else [values] * self.num_rows
        if len(each) != self.num_rows:
            raise ValueError(
                f"got {len(each)} values of {name!r} for {self.num_rows} rows; "
                "give one for each row"
            )
        self.run("set_attr", name, per_row=(each,))

    def require_reset(self, reason: str) -> None:
        """Refuse to step until every row has been reset."""
        self._needs_reset = reason

    def check_open(self) -> None:
        """Raise if the rows can no longer be reached."""
        if self._refusal:
            raise self._refusal()

    def check_ready(self) -> None:
        """Raise unless the rows can be stepped. Call it before writing to the input buffers."""
        if self._refusal:
            raise self._refusal()
        if self._needs_reset:
            raise ResetNeeded(f"{self._needs_reset}. Call reset() for every row first")

    def close(self) -> None:
        """Close every row and free everything. It may be repeated."""
        self._refusal = lambda: ClosedEnvironmentError("the env is closed; build a new one")
        if self._finalizer.detach():
            self._resources.release(self.timeout)

    def abandon(self) -> None:
        """Close after a failure, which matters more than any error in closing."""
        with suppress(RowError):
            self.close()

    def _encode(
        self, name: str, args: tuple[Any, ...], per_row: Sequence[Sequence[Any]]
    ) -> tuple[tuple[Any, ...], list[bytes]]:
        """Encode for every worker before sending to any, so that a failure advances no row."""

        def args_for(rows: range) -> tuple[Any, ...]:
            return (*args, *(items[rows.start : rows.stop] for items in per_row))

        try:
            requests = [request(name, *args_for(worker.rows)) for worker in self._workers]
        except Exception as error:
            raise TypeError(
                f"the arguments of {name} cannot be sent to a worker ({error}). "
                "Pass values that can be pickled, or num_workers=0"
            ) from error
        return args_for(self._local.rows), requests

    def _advance(self, name: str, args: tuple[Any, ...], requests: list[bytes]) -> list[Any]:
        self._needs_reset = _INTERRUPTED
        try:
            results = self._exchange(name, args, requests, self.timeout)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            self._needs_reset = f"the rows may be out of step after an earlier error ({cause})"
            raise
        self._needs_reset = None
        return results

    def _exchange(
        self, name: str, args: tuple[Any, ...], requests: list[bytes], timeout: float | None
    ) -> list[Any]:
        resources = self._resources
        if not requests:
            return [resources.run_locally(name, args)]
        try:
            if self._unanswered:
                self._resume()
            self._unanswered = True
            for index, worker in enumerate(self._workers):
                worker.send(requests[index])
            results = [resources.run_locally(name, args)] if self._local.rows else []
            results += resources.crew.collect(name, timeout)
        except (WorkerDied, WorkerTimeout) as error:
            if not isinstance(error, RowError):
                kind, message = type(error), f"the env cannot be used any more: {error}"
                self._refusal = lambda: kind(message)
            raise
        self._unanswered = False
        return results

    def _resume(self) -> None:
        if not all(worker.mend() for worker in self._workers):
            self._refusal = lambda: RuntimeError(
                "an earlier call was interrupted in the middle of a message to a worker, so the "
                "env cannot be used any more. Close it and build a new one"
            )
            self.check_open()
        self._resources.crew.discard_answers(self.timeout)
