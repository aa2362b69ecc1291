"""The engine's Gymnasium face."""

from __future__ import annotations

import enum
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import partial
from itertools import chain
from multiprocessing.context import BaseContext
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from vecspec.reference.engine import compiled
from vecspec.reference.engine.batch import Engine
from vecspec.reference.engine.commands import CALL, RESET, STEP
from vecspec.reference.engine.crew import BUSY_GRACE
from vecspec.reference.engine.gym_rows import Exported, GymRows
from vecspec.reference.engine.gym_runner import Autoreset, Extras, GymRunner
from vecspec.reference.engine.infos import merge, moved, snapshot
from vecspec.reference.engine.options import NumWorkers, OnFailure
from vecspec.reference.engine.trees import Objects, batch_reader, row_reader, rows_reader
from vecspec.reference.engine.turns import exclusive, reaching
from vecspec.reference.gym_actions import action_store
from vecspec.reference.gym_checks import (
    RemoteRow,
    check_async_keywords,
    checked_mask,
    warn_of_bypass,
    warn_of_ended,
)
from vecspec.reference.gym_spaces import (
    ObservationMode,
    batched_space,
    check_observation_mode,
    warn_of_unlike_rows,
)

Infos = dict[str, Any]
Seed = int | Sequence[int | None] | None
Step = tuple[Any, NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_], Infos]

# Gymnasium 1.0 has no such enum.
_Mode: Any = getattr(gymnasium.vector, "AutoresetMode", None) or enum.Enum(
    "AutoresetMode", {"NEXT_STEP": "NextStep", "SAME_STEP": "SameStep", "DISABLED": "Disabled"}
)

# The attributes that belong to one engine, and the constructors, which are seldom picklable.
_BOUND = frozenset(
    {"_engine", "_rows", "_store_actions", "_read_observations", "_read_rows", "_read_final"}
    | {"_reward", "_terminated", "_truncated", "_minds_endings", "_merge_parts", "env_fns"}
)


class GymVectorEnv(VectorEnv):
    """A Gymnasium vector env that can take the place of `SyncVectorEnv` or `AsyncVectorEnv`.

    Args:
        env_fns: One constructor for each row.
        copy: Accepted as in `SyncVectorEnv`. What is returned always belongs to the caller.
        observation_mode: "same" or "different", which both batch whatever spaces the rows have,
            or a pair of the batched and the single observation space to declare.
        autoreset_mode: An `AutoresetMode`, or its value or name as a string.
        num_workers: 0 steps the rows in this process, a number starts that many worker
            processes, and "auto" chooses for speed. None is 0, unless one of the arguments
            below asks for workers.
        timeout: The seconds that a worker may take over one call before it is ended. Asks for
            workers, since rows in this process cannot be timed out.
        buffer_dir: A folder for a memory-mapped file, to use in place of shared memory.
        on_failure: With "restart", a row that raises, dies or hangs is rebuilt, and its episode is
            truncated with `infos["row_failed"]` set. That asks for workers.
        context: "fork" starts workers as forks of this process, and "spawn" or "forkserver" as
            fresh interpreters. Asks for workers.
        shared_memory, daemon: As in `AsyncVectorEnv`. They only ask for workers.
        max_concurrency: The most workers to start. Asks for workers.
        worker: Refused.
    """

    on_failure: OnFailure = "raise"
    # In disabled mode, the rows that have ended and await their reset.
    _ended: NDArray[np.bool_] | None = None

    def __init__(
        self,
        env_fns: Iterable[Callable[[], gymnasium.Env[Any, Any]]],
        copy: bool = True,
        observation_mode: ObservationMode = "same",
        autoreset_mode: str | enum.Enum = _Mode.NEXT_STEP,
        *,
        num_workers: NumWorkers = None,
        timeout: float | None = None,
        buffer_dir: str | os.PathLike[str] | None = None,
        on_failure: OnFailure = "raise",
        context: str | BaseContext | None = None,
        shared_memory: bool | None = None,
        daemon: bool | None = None,
        max_concurrency: int | None = None,
        worker: None = None,
    ) -> None:
        check_observation_mode(observation_mode)
        check_async_keywords(worker, max_concurrency)
        self.copy, self.observation_mode, self.on_failure = copy, observation_mode, on_failure
        self.context, self.shared_memory, self.daemon = context, shared_memory, daemon
        self.max_concurrency = max_concurrency
        self.autoreset_mode = _parse_mode(autoreset_mode)
        self._autoreset = Autoreset[self.autoreset_mode.name]
        self.env_fns: Any = list(env_fns) if isinstance(env_fns, Iterable) else env_fns
        if context is None and (shared_memory, daemon, max_concurrency) != (None, None, None):
            context = "spawn"
        self._placement: dict[str, Any] = {
            "num_workers": num_workers,
            "timeout": timeout,
            "buffer_dir": buffer_dir,
            "on_failure": on_failure,
            "context": context,
            "max_workers": max_concurrency,
        }
        self._start(self.env_fns, self._declare)

    def _start(self, env_fns: Iterable[Callable[[], Any]], then: Callable[[], None]) -> None:
        self._engine = Engine(env_fns, GymRunner, **self._placement)
        try:
            self._rows = GymRows(self._engine)
            self._bind()
            then()
        except BaseException:
            self._engine.abandon()
            raise

    def _declare(self) -> None:
        rows, described = self._rows, self._rows.descriptions
        self.metadata = {**snapshot(described[0].metadata), "autoreset_mode": self.autoreset_mode}
        self.render_mode = described[0].render_mode
        warn_of_unlike_rows(rows, self.observation_mode)
        # Copies, so that seeding or sampling these spaces leaves row 0's own alone.
        self.single_action_space = deepcopy(described[0].action_space)
        self.action_space = batched_space([row.action_space for row in described], rows.actions)
        if isinstance(self.observation_mode, str):
            self.single_observation_space = deepcopy(described[0].observation_space)
            self.observation_space = batched_space(
                [row.observation_space for row in described], rows.observations
            )
        else:
            self.observation_space, self.single_observation_space = self.observation_mode

    def _bind(self) -> None:
        rows, buffers = self._rows, self._rows.buffers
        self.num_envs = self._engine.num_rows
        self._store_actions = action_store(rows.actions, buffers)
        self._read_observations = batch_reader(rows.observations, buffers, rows.objects)
        self._read_rows = rows_reader(rows.observations, buffers, rows.objects)
        self._read_final = [
            row_reader(rows.final_observations, buffers, row, rows.objects)
            for row in range(self.num_envs if self._autoreset is Autoreset.SAME_STEP else 0)
        ]
        self._merge_parts = partial(compiled.loop.merge, merge) if rows.actions.compiled else merge
        self._reward = buffers["reward"]
        self._terminated, self._truncated = buffers["terminated"], buffers["truncated"]
        self._every_row = range(self.num_envs)
        self._minds_endings = self._autoreset is not Autoreset.NEXT_STEP
        if self._autoreset is Autoreset.DISABLED and self._ended is None:
            self._ended = np.zeros(self.num_envs, bool)

    @property
    def num_workers(self) -> int:
        """How many worker processes there are."""
        return len(self._engine.worker_pids)

    @property
    def envs(self) -> list[Any]:
        """The sub-envs. One that is in a worker has a stand-in, which raises when it is used."""
        local = self._engine.local_envs
        return [*local, *map(RemoteRow, range(len(local), self.num_envs))]

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        """Each row's generator. That of a row in a worker is a copy."""
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        """Each row's seed."""
        return self.get_attr("np_random_seed")

    @exclusive
    def reset(self, *, seed: Seed = None, options: Infos | None = None) -> tuple[Any, Infos]:
        """Reset every row, or those that `options["reset_mask"]` selects.

        A number seeds row i with `seed + i`, and a list gives each row its own seed.
        """
        results = self._reset(seed, options, wait=True)
        return self._read_observations(), self._merge(results, 0, self.num_envs)

    @exclusive
    def reset_async(self, seed: Seed = None, options: Infos | None = None) -> None:
        """Begin a `reset`."""
        self._reset(seed, snapshot(options), wait=False)

    @exclusive
    def reset_wait(self, timeout: float | None = None) -> tuple[Any, Infos]:
        """Finish a `reset_async`. After a timeout it can be called again."""
        results = self._rows.wait(RESET, timeout)
        return self._read_observations(), self._merge(results, 0, self.num_envs)

    def _reset(self, seed: Seed, options: Infos | None, *, wait: bool) -> list[Extras]:
        self._engine.check_open()
        chosen = None
        if options is not None and "reset_mask" in options:
            options = dict(options)
            chosen = checked_mask(options.pop("reset_mask"), self.num_envs)
        results = self._rows.reset(seed, chosen, options, wait=wait)
        if self._ended is not None:
            self._ended[slice(None) if chosen is None else chosen] = False
        return results

    def step(self, actions: Any) -> Step:
        """Step every row with its action."""
        return self._engine.turn.take(self._step, actions)

    def _step(self, actions: Any) -> Step:
        self._engine.check_ready()
        objects: Objects = {}
        self._store_actions(actions, objects, None)
        if self._ended is not None:
            warn_of_ended(self._ended)
        return self._stepped(self._rows.step(self._autoreset, objects))

    @exclusive
    def step_async(self, actions: Any) -> None:
        """Begin a `step`."""
        self._engine.check_ready()
        self._rows.step(self._autoreset, self._stored(actions, None), wait=False)

    @exclusive
    def step_wait(self, timeout: float | None = None) -> Step:
        """Finish a `step_async`. After a timeout it can be called again."""
        return self._stepped(self._rows.wait(STEP, timeout))

    @exclusive
    def send(self, actions: Any, env_id: Any = None) -> None:
        """Begin to step the rows in `env_id`, by default those last returned, with `actions`."""
        rows = self._engine.idle_rows(env_id)
        self._rows.send(rows, self._autoreset, self._stored(actions, rows))

    @exclusive
    def recv(
        self, batch_size: int | None = None, timeout: float | None = None, *, env_id: Any = None
    ) -> Step:
        """Return the steps of the first `batch_size` rows to be ready, by default all in flight.

        They are in row order, and `infos["env_id"]` names them. With `env_id`, it waits for just
        those rows, and returns them in that order. After a timeout it can be called again.
        """
        received = self._rows.recv(batch_size, timeout, env_id)
        rows = list(received)
        results: list[Extras] = [
            (moved(extras[0], place), moved(extras[1], place), {})
            for place, extras in enumerate(received.values())
            if extras
        ]
        terminated, truncated = self._terminated.take(rows), self._truncated.take(rows)
        infos = self._merge(results, 0, len(rows))
        self._note_endings(infos, terminated | truncated, results, rows)
        infos["env_id"], infos["_env_id"] = np.array(rows), np.ones(len(rows), bool)
        return self._read_rows(rows), self._reward.take(rows), terminated, truncated, infos

    def _stored(self, actions: Any, rows: list[int] | None) -> Objects:
        objects: Objects = {}
        self._store_actions(actions, objects, rows)
        if self._ended is not None:
            warn_of_ended(self._ended if rows is None else self._ended[rows])
        return objects

    def _stepped(self, results: list[Extras]) -> Step:
        terminated, truncated = self._terminated.copy(), self._truncated.copy()
        infos = self._merge(results, 0, self.num_envs) if any(results) else {}
        if self._minds_endings:
            # For cheap rows, even the `|` of two small arrays would show.
            if 1 in truncated.tobytes():
                self._note_endings(infos, terminated | truncated, results, self._every_row)
            elif 1 in terminated.tobytes():
                self._note_endings(infos, terminated.copy(), results, self._every_row)
        return self._read_observations(), self._reward.copy(), terminated, truncated, infos

    def _merge(self, results: list[Extras], which: int, num_rows: int) -> Infos:
        parts: list[Any] = []
        for extras in results:
            if extras and extras[which]:
                parts.append(extras[which])
        return self._merge_parts(parts, num_rows) if parts else {}

    def _note_endings(
        self, infos: Infos, ended: NDArray[np.bool_], results: list[Extras], rows: Sequence[int]
    ) -> None:
        places = ended.nonzero()[0].tolist()
        if self._ended is not None:
            self._ended[[rows[place] for place in places]] = True
        elif self._read_final and places:
            final = np.empty(len(rows), object)
            for place in places:
                final[place] = self._read_final[rows[place]]()
            infos["final_obs"], infos["_final_obs"] = final, ended
            infos["final_info"] = self._merge(results, 1, len(rows)) if any(results) else {}
            infos["_final_info"] = ended.copy()

    @reaching
    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each row, or read the attribute if it is not callable."""
        warn_of_bypass(name)
        return tuple(self._rows.gather("call", name, args, kwargs))

    @exclusive
    def call_async(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        """Begin a `call`."""
        warn_of_bypass(name)
        self._engine.run("call", name, tuple(map(snapshot, args)), snapshot(kwargs), wait=False)

    @exclusive
    def call_wait(self, timeout: float | None = None) -> tuple[Any, ...]:
        """Finish a `call_async`. After a timeout it can be called again."""
        return tuple(chain.from_iterable(self._engine.wait(CALL, timeout)))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each row. As in Gymnasium, a method is called."""
        return self.call(name)

    @reaching
    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each row, to its item of a list or tuple, or else to `values`."""
        self._engine.set_attr(name, values)

    def render(self) -> tuple[Any, ...]:
        """Return each row's frame."""
        return self.call("render")

    def as_sb3(self) -> Any:
        """The same env as a Stable-Baselines3 `VecEnv`. Closing either closes both."""
        from vecspec.reference.sb3_vec_env import Sb3VecEnv

        return Sb3VecEnv(self, self._rows)

    def close_extras(
        self, timeout: float | None = None, terminate: bool = False, **kwargs: Any
    ) -> None:
        """Close every row and end the workers.

        Rows that are still busy are interrupted after `timeout` seconds, by default 1, or with
        `terminate` at once.
        """
        # Gymnasium 1.0 also closes an env whose constructor raised.
        if hasattr(self, "_engine"):
            self.closed, pending = True, self._engine.pending
            self._engine.close(0 if terminate else BUSY_GRACE if timeout is None else timeout)
            if pending:
                warnings.warn(
                    f"the env was closed while {pending}_async() was pending", stacklevel=3
                )

    @exclusive
    def __getstate__(self) -> tuple[dict[str, Any], Exported]:
        """As with `SyncVectorEnv`, a copy holds the sub-envs as they copy or pickle themselves."""
        kept = {name: value for name, value in vars(self).items() if name not in _BOUND}
        return kept, self._rows.export()

    def __setstate__(self, state: tuple[dict[str, Any], Exported]) -> None:
        kept, exported = state
        vars(self).update(kept)
        # A row that fails is rebuilt from what was copied, so that must stay as it is.
        build = deepcopy if self.on_failure == "restart" else _itself
        self._start(
            [partial(build, env) for env in exported.envs], lambda: self._rows.resume(exported)
        )

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _itself(env: Any) -> Any:
    return env


def _parse_mode(mode: object) -> Any:
    spelling = str(getattr(mode, "value", mode)).lower().replace("_", "").replace("-", "")
    for member in _Mode:
        if member.value.lower() == spelling:
            return member
    raise ValueError(f"autoreset_mode is {mode!r}; use one of {[member.value for member in _Mode]}")
