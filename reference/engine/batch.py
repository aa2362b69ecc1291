"""The engine: runs each command on the rows, wherever they live."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, NoReturn

from gymnasium.error import NoAsyncCallError

from vecspec.reference.engine.commands import CALL, RESET, STEP, Command, for_slices
from vecspec.reference.engine.crew import BUSY_GRACE
from vecspec.reference.engine.errors import (
    RowError,
    WaitTimeout,
    closed_error,
)
from vecspec.reference.engine.flight import Flight
from vecspec.reference.engine.launcher import Launcher
from vecspec.reference.engine.lockstep import Lockstep
from vecspec.reference.engine.memory import Buffers, Field, Layout, private_block
from vecspec.reference.engine.options import Options, checked_constructors
from vecspec.reference.engine.order import INTERRUPTED, Order
from vecspec.reference.engine.patience import deadline
from vecspec.reference.engine.recovery import Recovery
from vecspec.reference.engine.resources import Resources
from vecspec.reference.engine.row_ids import checked_count, checked_ids
from vecspec.reference.engine.runner import NO_ROW, Runner
from vecspec.reference.engine.startup import Startup
from vecspec.reference.engine.turns import Turn

PerRow = Sequence[Sequence[Any]]


class Engine:
    """Builds the rows and runs commands on them. The keywords are those of `Options`.

    A face holds the `turn` while it uses the engine and its buffers.
    """

    buffers: Buffers

    def __init__(
        self, env_fns: Iterable[Callable[[], Any]], runner_type: type[Runner], **settings: Any
    ) -> None:
        constructors = checked_constructors(env_fns)
        self._options = options = Options(**settings)
        self.num_rows, self.restarts, self.turn = len(constructors), options.restarts, Turn()
        self._local = runner_type(0, [NO_ROW])
        self._resources = resources = Resources(self._local, options)
        self._workers = resources.crew.workers
        self._finalizer = weakref.finalize(self, resources.release_quietly)
        self._launcher = Launcher(constructors, runner_type, options)
        self._recovery = Recovery(self._launcher, options) if self.restarts else None
        self._flight = Flight(resources, self.num_rows, options.call_seconds, self._recovery)
        self._order = order = Order(self._flight.sent)
        self.check_open, self.check_ready = order.check_open, order.check_ready
        self.check_at_rest = order.check_at_rest
        self._returned: list[int] | None = None
        try:
            Startup(resources, self._launcher, options).place(constructors)
        except BaseException:
            self.abandon()
            raise
        self._lockstep = Lockstep(resources, options.call_seconds)
        # From the first reset on, an engine that restarts rows runs everything row by row.
        self._way: Lockstep | Flight = self._lockstep
        self._slices = self._lockstep.slices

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
        """Whether the rows have been reset, and no error has put them out of step since."""
        return not (self._order.refusal or self._order.needs_reset)

    @property
    def direct(self) -> bool:
        """Whether a command is a plain call in this process."""
        return not (self._workers or self._flight.open)

    @property
    def pending(self) -> str | None:
        """The kind of split call that has been begun and not waited for."""
        return self._order.pending

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "this env holds buffers and processes, so it cannot be copied or pickled. "
            "Build another, and give it this one's state_dict()"
        )

    def prepare(self, name: str, *args: Any) -> list[Any]:
        """As `run`, before the first reset, for a command that a new worker needs as well."""
        return self._prepare(name, args, args)

    def become(self, runner_type: type[Runner]) -> None:
        """Hand the rows to another kind of runner, once it is known what they are."""
        self.prepare("become", runner_type)

    def allocate(self, fields: Iterable[Field], plan: Any = None) -> Buffers:
        """Create the buffers, once, and call `attach(plan)` on every runner."""
        layout = Layout(fields)
        self.turn.shared = bool(self._workers) or self._options.buffer_dir is not None
        if self.turn.shared:
            file, offset = self._resources.shared_file(), self._launcher.links_bytes
            file.reserve(offset + layout.nbytes)
            block = file.map(offset, layout.nbytes)
        else:
            block = private_block(layout.nbytes)
        self.buffers = self._local.buffers = Buffers(layout, block)
        self._prepare("attach", (plan,), (layout, plan))
        return self.buffers

    def run(self, name: str, *args: Any, per_row: PerRow = (), wait: bool = True) -> list[Any]:
        """Call a method on every runner, and return each runner's result.

        Each sequence in `per_row` has an item for every row. A runner receives the items of its
        own rows, as further arguments after `args`. Rows that were sent finish their step first,
        and their results stay. Without `wait` it only begins, and `wait` must follow.
        """
        self._order.check_not_pending(CALL)
        return self._perform(CALL, for_slices(name, args, per_row, self._slices), wait)

    def reset(
        self,
        name: str,
        *args: Any,
        per_row: PerRow = (),
        every_row: bool,
        chosen: Iterable[int] | None = None,
        wait: bool = True,
    ) -> list[Any]:
        """As `run`, for a command that resets rows. Only a reset of every row allows stepping.

        That one also discards the work in flight. Otherwise the `chosen` rows, by default any row,
        must have none.
        """
        self._order.check_not_pending(RESET, unless_overdue=every_row)
        if not every_row:
            self._order.check_idle(RESET, self._flight.sent if chosen is None else chosen)
        if self.restarts and self._way is self._lockstep:
            self._way, self._slices = self._flight, self._flight.slices_of(range(self.num_rows))
        commands = for_slices(name, args, per_row, self._slices)
        if every_row:
            self.drain()
        return self._perform(RESET, commands, wait)

    def step(
        self, command: Command | str, *args: Any, per_row: PerRow = (), wait: bool = True
    ) -> list[Any]:
        """As `run`, for a command that advances rows. If it fails, a full reset must follow.

        Call `check_ready` first.
        """
        if isinstance(command, str):
            return self._perform(STEP, for_slices(command, args, per_row, self._slices), wait)
        return self.step_all(command, wait)

    def step_all(self, command: Command, wait: bool) -> list[Any]:
        """As `step`, by the shortest way. For cheap rows, each further call would show."""
        if not wait or self._flight.open:
            return self._perform(STEP, [command] * len(self._slices), wait)
        self._order.needs_reset, self._returned = INTERRUPTED, None
        try:
            results = self._lockstep.run(command)
        except Exception as error:
            self._note_failure(STEP, error)
            raise
        if self._order.refusal:
            raise self._order.refusal()
        self._order.needs_reset = None
        return results

    def wait(self, kind: str, timeout: float | None = None) -> list[Any]:
        """Finish a call of that `kind`. After a `WaitTimeout` it can be waited for again."""
        self.check_open()
        if self._order.pending != kind:
            raise NoAsyncCallError(f"{kind}_wait() needs a call to {kind}_async() first", kind)
        until, self._order.pending = deadline(timeout), None
        try:
            return self._perform(kind, (), True, until)
        except WaitTimeout as error:
            if isinstance(error, RowError):
                raise
            self._order.pending, self._order.overdue = kind, True
            raise WaitTimeout(
                f"{kind}_wait() timed out after {timeout:g} s. The rows go on: wait again, or "
                "reset() them all"
            ) from None

    def idle_rows(self, env_id: Any) -> list[int]:
        """Check the ids for a `send`, before writing their inputs. None: those last returned."""
        self._order.check_not_pending("send")
        if env_id is None:
            env_id = range(self.num_rows) if self._returned is None else self._returned
        rows = checked_ids(env_id, self.num_rows)
        self._order.check_idle("send", rows)
        return rows

    def send(
        self, rows: Sequence[int], command: Command | str, *args: Any, per_row: PerRow = ()
    ) -> None:
        """Begin to step `rows`, which come from `idle_rows`. `per_row` has an item for each."""
        flight = self._flight
        if isinstance(command, str):
            commands = for_slices(command, args, per_row, flight.slices_of(rows))
        else:
            commands = [command] * len(rows)
        try:
            self._take_off()
            flight.send(rows, commands)
        except Exception as error:
            self._note_failure(STEP, error)
            raise

    def recv(
        self, batch_size: int | None = None, timeout: float | None = None, env_id: Any = None
    ) -> dict[int, Any]:
        """The results of the first rows to be ready, in row order, or of `env_id` in its order."""
        self._order.check_not_pending("recv")
        flight = self._flight
        wanted = None if env_id is None else checked_ids(env_id, self.num_rows)
        count, until = checked_count(batch_size, wanted, flight.sent), deadline(timeout)
        try:
            results = flight.take(count, wanted, until)
        except Exception as error:
            if type(error) is WaitTimeout:
                raise WaitTimeout(
                    f"recv() timed out after {timeout:g} s, with {len(flight.ready)} of the "
                    f"{len(flight.sent)} rows in flight ready. Nothing is lost: call it again"
                ) from None
            self._note_failure(STEP, error)
            raise
        self.check_open()
        self._returned = list(results)
        return results

    @property
    def unread(self) -> dict[int, Any]:
        """The results that await `recv`."""
        return {row: job.result for row, job in self._flight.ready.items() if job.error is None}

    def drain(self) -> None:
        """Discard a split call and the rows in flight. If any advanced, a reset must follow."""
        self.check_open()
        self._order.pending = None
        if self._flight.sent:
            self._order.needs_reset = "the rows in flight were discarded"
        try:
            self._flight.discard()
            if not self._flight.open:
                self._lockstep.settle()
        except Exception as error:
            self._note_failure(RESET, error)
            raise

    def settle_beside(self, chosen: Iterable[int]) -> None:
        """Let the rows in flight finish their step, so that a reset of others may write inputs."""
        self._order.check_not_pending(RESET)
        self._order.check_idle(RESET, chosen)
        try:
            self._flight.settle()
        except Exception as error:
            self._note_failure(RESET, error)
            raise

    def set_attr(self, name: str, values: Any) -> None:
        """Give each row its item of a list or tuple, or else `values` itself."""
        each = values if isinstance(values, list | tuple) else [values] * self.num_rows
        if len(each) != self.num_rows:
            raise ValueError(
                f"got {len(each)} values of {name!r} for {self.num_rows} rows; "
                "give one for each row"
            )
        self.run("set_attr", name, per_row=(each,))
        self.note_attribute(name, dict(enumerate(each)))

    def note_attribute(self, name: str, values: dict[int, Any]) -> None:
        """These rows were given an attribute, which they get again if they are rebuilt."""
        if self._recovery:
            self._recovery.note_attribute(name, values)

    def note_seeds(self, seeds: Sequence[int | None]) -> None:
        """The rows are given these seeds, from which they get others if they are rebuilt."""
        if self._recovery:
            self._recovery.note_seeds(seeds)

    def require_reset(self, reason: str) -> None:
        """Refuse to step until every row has been reset."""
        self._order.needs_reset = reason

    def close(self, grace: float = BUSY_GRACE) -> None:
        """Close every row and free everything. Rows that are busy after `grace` are interrupted.

        It may be repeated, and called during another call, which then raises.
        """
        self._order.refusal, crew = closed_error, self._resources.crew
        crew.closing = True
        with self.turn.lock:
            if not self._finalizer.detach():
                return
            until = monotonic() + grace
            try:
                if self._flight.open and not self.turn.holder:
                    crew.closing = False
                    self._flight.abandon(until)
            finally:
                crew.closing = True
                self._resources.release(until - monotonic())

    def abandon(self) -> None:
        """Close after a failure, which matters more than any error in closing."""
        with suppress(RowError):
            self.close()

    def _prepare(self, name: str, local: tuple[Any, ...], remote: tuple[Any, ...]) -> list[Any]:
        lockstep = self._lockstep
        commands = [
            Command.of(name, *remote) if in_worker else Command(name, local)
            for _, in_worker in lockstep.slices
        ]
        if self._recovery:
            self._recovery.preparations.append((name, remote))
        lockstep.seconds = self._options.import_seconds
        try:
            return self._perform(CALL, commands, True)
        finally:
            lockstep.seconds = self._options.call_seconds

    def _take_off(self) -> None:
        if not self._flight.open:
            self._lockstep.settle()
            self._lockstep.unanswered = True
            self._flight.take_off()

    def _perform(
        self, kind: str, commands: Sequence[Command], wait: bool, until: float = math.inf
    ) -> list[Any]:
        way = self._way
        try:
            if self._flight.open != (way is self._flight):
                (self._flight.land if self._flight.open else self._take_off)()
            if kind != CALL:
                self._order.needs_reset, self._returned = INTERRUPTED, None
            results = way.exchange(kind, commands, until if wait else None)
        except Exception as error:
            if type(error) is not WaitTimeout:
                self._note_failure(kind, error)
            raise
        self.check_open()
        if not wait:
            self._order.pending, self._order.overdue = kind, False
        elif kind != CALL:
            self._order.needs_reset = None
        return results

    def _note_failure(self, kind: str, error: Exception) -> None:
        self._order.note_failure(kind, error, broken=self._lockstep.broken or self._flight.broken)
