"""The engine's Gymnasium face."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NoReturn, Self

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from vecspec.reference.engine.batch import Engine
from vecspec.reference.engine.gym_rows import Exported, GymRows
from vecspec.reference.engine.gym_runner import Autoreset, Extras, GymRunner
from vecspec.reference.engine.infos import merge, snapshot
from vecspec.reference.engine.trees import Objects, Tree, batch_reader, row_reader
from vecspec.reference.gym_actions import action_store

# Gymnasium 1.0 has no such enum.
_Mode: Any = getattr(gymnasium.vector, "AutoresetMode", None) or enum.Enum(
    "AutoresetMode", {"NEXT_STEP": "NextStep", "SAME_STEP": "SameStep", "DISABLED": "Disabled"}
)

# The attributes that belong to one engine, and the constructors, which are seldom picklable.
_BOUND = frozenset(
    {"_engine", "_rows", "_store_actions", "_read_observations", "_read_final"}
    | {"_reward", "_terminated", "_truncated", "env_fns"}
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
            processes, and None chooses for speed.
        timeout: The seconds that a worker may take over one call before it is ended. Rows in
            this process cannot be timed out, so with a timeout None puts every row in a worker.
        buffer_dir: A folder for a memory-mapped file, to use in place of shared memory.
    """

    def __init__(
        self,
        env_fns: Iterable[Callable[[], gymnasium.Env[Any, Any]]],
        copy: bool = True,
        observation_mode: str | tuple[Space[Any], Space[Any]] = "same",
        autoreset_mode: str | enum.Enum = _Mode.NEXT_STEP,
        *,
        num_workers: int | None = None,
        timeout: float | None = None,
        buffer_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        _check_observation_mode(observation_mode)
        self.copy, self.observation_mode = copy, observation_mode
        self.autoreset_mode = _parse_mode(autoreset_mode)
        self._autoreset = Autoreset[self.autoreset_mode.name]
        self.env_fns: Any = list(env_fns) if isinstance(env_fns, Iterable) else env_fns
        self._placement: dict[str, Any] = {
            "num_workers": num_workers,
            "timeout": timeout,
            "buffer_dir": buffer_dir,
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
        # Copies, so that seeding or sampling these spaces leaves row 0's own alone.
        self.single_action_space = deepcopy(described[0].action_space)
        self.action_space = _batched([row.action_space for row in described], rows.actions)
        if isinstance(self.observation_mode, str):
            self.single_observation_space = deepcopy(described[0].observation_space)
            self.observation_space = _batched(
                [row.observation_space for row in described], rows.observations
            )
        else:
            self.observation_space, self.single_observation_space = self.observation_mode

    def _bind(self) -> None:
        rows, buffers = self._rows, self._rows.buffers
        self.num_envs = self._engine.num_rows
        self._store_actions = action_store(rows.actions, buffers)
        self._read_observations = batch_reader(rows.observations, buffers, rows.objects)
        self._read_final = [
            row_reader(rows.final_observations, buffers, row, rows.objects)
            for row in range(self.num_envs if self._autoreset is Autoreset.SAME_STEP else 0)
        ]
        self._reward = buffers["reward"]
        self._terminated, self._truncated = buffers["terminated"], buffers["truncated"]
        self._no_flags = bytes(self.num_envs)

    @property
    def num_workers(self) -> int:
        """How many worker processes there are."""
        return len(self._engine.worker_pids)

    @property
    def envs(self) -> list[Any]:
        """The sub-envs. One that is in a worker has a stand-in, which raises when it is used."""
        local = self._engine.local_envs
        return [*local, *map(_RemoteRow, range(len(local), self.num_envs))]

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        """Each row's generator. That of a row in a worker is a copy."""
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        """Each row's seed."""
        return self.get_attr("np_random_seed")

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Reset every row, or those that `options["reset_mask"]` selects.

        A number seeds row i with `seed + i`, and a list gives each row its own seed.
        """
        self._engine.check_open()
        chosen = None
        if options is not None and "reset_mask" in options:
            options = dict(options)
            chosen = _checked_mask(options.pop("reset_mask"), self.num_envs)
        results = self._rows.reset(seed, chosen, options)
        return self._read_observations(), self._merge(results, 0)

    def step(
        self, actions: Any
    ) -> tuple[Any, NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]:
        """Step every row with its action."""
        self._engine.check_ready()
        objects: Objects = {}
        self._store_actions(actions, objects)
        results = self._rows.step(self._autoreset, objects)
        terminated, truncated = self._terminated.copy(), self._truncated.copy()
        infos = self._merge(results, 0) if any(results) else {}
        if self._read_final and not terminated.tobytes() == truncated.tobytes() == self._no_flags:
            self._add_finals(infos, terminated | truncated, results)
        return self._read_observations(), self._reward.copy(), terminated, truncated, infos

    def _merge(self, results: list[Extras], which: int) -> dict[str, Any]:
        parts: list[Any] = [extras[which] for extras in results if extras and extras[which]]
        return merge(parts, self.num_envs) if parts else {}

    def _add_finals(
        self, infos: dict[str, Any], ended: NDArray[np.bool_], results: list[Extras]
    ) -> None:
        final = np.empty(self.num_envs, object)
        for row in ended.nonzero()[0].tolist():
            final[row] = self._read_final[row]()
        infos["final_obs"], infos["_final_obs"] = final, ended
        infos["final_info"] = self._merge(results, 1)
        infos["_final_info"] = ended.copy()

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each row, or read the attribute if it is not callable."""
        return tuple(self._rows.gather("call", name, args, kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each row. As in Gymnasium, a method is called."""
        return self.call(name)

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

    def close_extras(self, **kwargs: Any) -> None:
        """Close every row and end the workers."""
        # Gymnasium 1.0 also closes an env whose constructor raised.
        if hasattr(self, "_engine"):
            self.closed = True
            self._engine.close()

    def __getstate__(self) -> tuple[dict[str, Any], Exported]:
        """As with `SyncVectorEnv`, a copy holds the sub-envs as they copy or pickle themselves."""
        kept = {name: value for name, value in vars(self).items() if name not in _BOUND}
        return kept, self._rows.export()

    def __setstate__(self, state: tuple[dict[str, Any], Exported]) -> None:
        kept, exported = state
        vars(self).update(kept)
        self._start(
            [partial(_itself, env) for env in exported.envs], lambda: self._rows.resume(exported)
        )

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _RemoteRow:
    def __init__(self, row: int) -> None:
        vars(self)["_row"] = row

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"row {vars(self).get('_row')} is in a worker, so its {name!r} is out of reach. "
            "Use call(), get_attr() and set_attr(), or pass num_workers=0"
        )

    def __setattr__(self, name: str, value: object) -> None:
        self.__getattr__(name)


def _itself(env: Any) -> Any:
    return env


def _parse_mode(mode: object) -> Any:
    spelling = str(getattr(mode, "value", mode)).lower().replace("_", "").replace("-", "")
    for member in _Mode:
        if member.value.lower() == spelling:
            return member
    raise ValueError(f"autoreset_mode is {mode!r}; use one of {[member.value for member in _Mode]}")


def _check_observation_mode(mode: object) -> None:
    is_pair = isinstance(mode, tuple) and [isinstance(item, Space) for item in mode] == [True] * 2
    if not is_pair and mode not in ("same", "different"):
        raise ValueError(
            f"observation_mode is {mode!r}; use 'same', 'different', or a pair of the batched "
            "and the single observation space"
        )


def _checked_mask(mask: Any, num_rows: int) -> list[bool]:
    array = np.asarray(mask)
    if array.shape != (num_rows,):
        raise ValueError(
            f"options['reset_mask'] has shape {array.shape}, but there are {num_rows} rows"
        )
    if array.dtype != bool:
        raise TypeError(f"options['reset_mask'] has dtype {array.dtype}; it must be bool")
    return list(array.tolist())


def _batched(singles: list[Space[Any]], tree: Tree) -> Space[Any]:
    """Batch the rows' spaces: as arrays if only their bounds differ, else as a tuple of rows."""
    if not tree.alike:
        return spaces.Tuple(deepcopy(single) for single in singles)
    return _stacked(singles)


def _stacked(singles: list[Any]) -> Space[Any]:
    first = singles[0]
    if isinstance(first, spaces.Dict):
        pairs = [(key, _stacked([single[key] for single in singles])) for key in first.spaces]
        return spaces.Dict(pairs, seed=deepcopy(first.np_random))
    if isinstance(first, spaces.Tuple):
        items = [_stacked([single[index] for single in singles]) for index in range(len(first))]
        return spaces.Tuple(items, seed=deepcopy(first.np_random))
    if all(single == first for single in singles):
        return batch_space(first, len(singles))
    if isinstance(first, spaces.Discrete):
        sizes, starts = np.array([(single.n, single.start) for single in singles]).T
        return spaces.MultiDiscrete(sizes, first.dtype, start=starts)
    if isinstance(first, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        boxes: list[Any] = [batch_space(single, 1) for single in singles]
        low, high = (
            np.concatenate([getattr(box, end) for box in boxes]) for end in ("low", "high")
        )
        return spaces.Box(low, high, dtype=boxes[0].dtype)
    return spaces.Tuple(deepcopy(single) for single in singles)
