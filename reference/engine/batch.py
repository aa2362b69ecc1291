"""The engine: runs each command on every slice of the rows, wherever the slice lives."""

from __future__ import annotations

import math
import numbers
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import thread_time
from typing import Any, NoReturn

from gymnasium.error import ClosedEnvironmentError, ResetNeeded

from vecspec.reference.engine.crew import Crew, request
from vecspec.reference.engine.errors import (
    Failure,
    RowError,
    WorkerDied,
    WorkerTimeout,
    name_rows,
)
from vecspec.reference.engine.memory import Buffers, Field, Layout, SharedFile, private_block
from vecspec.reference.engine.placement import (
    count_slices,
    looks_heavy,
    may_spin,
    split,
    usable_cores,
)
from vecspec.reference.engine.runner import NO_ROW, Runner
from vecspec.reference.engine.shipping import dumps

# Starting an interpreter and importing a simulator can take far longer than any step.
_IMPORT_SECONDS = 60.0
_CONSTRUCTOR_SECONDS = 10.0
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


class _Resources:
    """What must be released, kept apart from the engine so that a finalizer can hold it."""

    def __init__(self, local: Runner) -> None:
        self.local = local
        self.crew = Crew()
        self.file: SharedFile | None = None
        self.owner = os.getpid()

    def run_locally(self, name: str, args: Sequence[Any]) -> Any:
        local = self.local
        local.cursor[0] = NO_ROW
        rows = local.rows
        try:
            return getattr(local, name)(*args)
        except Exception as error:
            failure = Failure.capture(error, local.cursor[0], local.rows or rows, name)
            raise failure.as_error(type(error)) from error

    def release(self, timeout: float | None) -> None:
        # A fork of the caller inherits the finalizer, but the workers are not its to end.
        if os.getpid() != self.owner:
            return
        try:
            self.run_locally("close", ())
        finally:
            try:
                error = self.crew.close(timeout)
            finally:
                if self.file is not None:
                    self.file.close()
        if error is not None:
            raise error

    def release_quietly(self, timeout: float | None) -> None:
        with suppress(RowError):
            self.release(timeout)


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
        constructors = _checked(env_fns, num_workers, timeout)
        self.num_rows = len(constructors)
        self.timeout = None if timeout == math.inf else timeout
        self._runner_type, self._threads, self._buffer_dir = runner_type, worker_threads, buffer_dir
        self._local = runner_type(0, memoryview(bytearray(8)).cast("q"))
        self._resources = _Resources(self._local)
        self._workers = self._resources.crew.workers
        self._finalizer = weakref.finalize(self, self._resources.release_quietly, self.timeout)
        self._refusal: Callable[[], Exception] | None = None
        self._unanswered = False
        self._needs_reset: str | None = "reset() has not been called yet"
        try:
            self._place(constructors, num_workers)
        except BaseException:
            self.abandon()
            raise

    @property
    def slices(self) -> list[range]:
        """The rows of each runner, in order. Commands return one result for each."""
        local = [self._local.rows] if self._local.rows else []
        return local + [worker.rows for worker in self._workers]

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
            self._at_least(_IMPORT_SECONDS),
        )

    def allocate(self, fields: Iterable[Field], plan: Any = None) -> Buffers:
        """Create the buffers, once, and call `attach(plan)` on every runner."""
        layout = Layout(fields)
        if self._workers or self._buffer_dir is not None:
            file, offset = self._file(), self._resources.crew.links_bytes
            file.reserve(offset + layout.nbytes)
            block = file.map(offset, layout.nbytes)
        else:
            block = private_block(layout.nbytes)
        self.buffers = self._local.buffers = Buffers(layout, block)
        requests = [request("attach", layout, plan)] * len(self._workers) if self._workers else []
        self._exchange("attach", (plan,), requests, self._at_least(_CONSTRUCTOR_SECONDS))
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

    def _file(self) -> SharedFile:
        if self._resources.file is None:
            self._resources.file = SharedFile.create(self._buffer_dir)
        return self._resources.file

    def _at_least(self, seconds: float) -> float | None:
        return None if self.timeout is None else max(self.timeout, seconds)

    def _place(self, env_fns: list[Callable[[], Any]], num_workers: int | None) -> None:
        if num_workers == 0:
            self._resources.run_locally("construct", (env_fns,))
        elif num_workers is None and self.timeout is None:
            self._share_with_workers(env_fns)
        else:
            count = num_workers or count_slices(self.num_rows, usable_cores(), heavy=True)
            slices = split(self.num_rows, min(count, self.num_rows))
            self._start(self._pack(env_fns, slices), processes=len(slices) + 1)
            self._start_constructors()
            timeout = self._at_least(_CONSTRUCTOR_SECONDS)
            self._resources.crew.collect("construct", timeout, per_row=True)

    def _share_with_workers(self, env_fns: list[Callable[[], Any]]) -> None:
        """Keep the first slice here, and the others too if workers cannot or should not have it."""
        resources = self._resources
        began, modules = thread_time(), len(sys.modules)
        resources.run_locally("construct", (env_fns[:1],))
        seconds, imported = thread_time() - began, len(sys.modules) > modules
        heavy = looks_heavy(self._local.envs[0], self.num_rows, seconds, imported=imported)
        cores = usable_cores() if os.name == "posix" else 1
        own, *others = split(self.num_rows, count_slices(self.num_rows, cores, heavy=heavy))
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
        resources.run_locally("construct", (env_fns[len(self._local.rows) :],))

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
        self._resources.crew.start(parcels, self._file(), spin=spin, threads=self._threads)

    def _start_constructors(self) -> None:
        self._resources.crew.collect("its imports", self._at_least(_IMPORT_SECONDS))
        for worker in self._workers:
            worker.send(request("construct"))


def _checked(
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
