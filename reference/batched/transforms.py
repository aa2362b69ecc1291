"""Transforms for `TransformedEnv`."""

from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import trees
from vecspec.reference.batched.interface import TensorDictEnv
from vecspec.reference.batched.keys import Key, Path, as_key, as_path, key_tree, listed
from vecspec.reference.batched.masks import truncate
from vecspec.reference.batched.model_env import BURNIN

STEP_COUNT = "step_count"


class Transform:
    """Changes what an env returns. It gets its own copy of each TensorDict, but not of a tensor."""

    def bind(self, env: TensorDictEnv) -> dict[str, list[Key]]:
        """Meet the env below, and return the keys added to each role."""
        return {}

    def undo(self, state: TensorDictBase) -> None:
        """Turn a state back into the one that the env below expects."""

    def on_reset(self, given: TensorDictBase | None, state: TensorDictBase, fresh: Tensor) -> None:
        """Change the result of a reset. `fresh` marks the elements of the batch that restarted."""

    def on_step(self, given: TensorDictBase, outcome: TensorDictBase) -> None:
        """Change what a step returned under "next"."""

    def on_fake(self, data: TensorDictBase) -> None:
        """Give zeros the keys, shapes and dtypes of a result."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""


class StepCounter(Transform):
    """Counts each episode's steps under ``"step_count"``, and truncates it at `max_steps`."""

    def __init__(self, max_steps: int | None = None) -> None:
        if max_steps is not None and max_steps < 1:
            raise ValueError(f"max_steps must be at least 1 or None, but got {max_steps}.")
        self.max_steps = max_steps
        self._latest: Tensor | None = None

    def bind(self, env: TensorDictEnv) -> dict[str, list[Key]]:
        if STEP_COUNT in env.observation_keys:
            raise ValueError(f"The env already has a {STEP_COUNT!r}.")
        self._stateful = env.batch_locked
        groups = {as_path(key)[:-1] for key in env.done_keys}
        self._groups = key_tree((*group, "done") for group in groups)
        added = listed((*group, "truncated") for group in groups)
        return {"observation": [STEP_COUNT], "state": [STEP_COUNT], "done": added}

    def on_reset(self, given: TensorDictBase | None, state: TensorDictBase, fresh: Tensor) -> None:
        count = self._count(given, state)
        self._write(state, count.masked_fill(fresh.to(count.device).unsqueeze(-1), 0))

    def on_step(self, given: TensorDictBase, outcome: TensorDictBase) -> None:
        self._write(outcome, self._count(given, outcome) + 1)

    def on_fake(self, data: TensorDictBase) -> None:
        data.set(STEP_COUNT, torch.zeros(*data.batch_size, 1, dtype=torch.int64))
        truncate(data, self._groups, torch.zeros(data.batch_size, dtype=torch.bool))

    def state_dict(self) -> dict[str, Any]:
        return {"count": None if self._latest is None else self._latest.clone()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._latest = state_dict["count"]

    def _count(self, given: TensorDictBase | None, result: TensorDictBase) -> Tensor:
        """A stateful env's count is kept here. A stateless env's travels with its state."""
        count = self._latest if self._stateful or given is None else given.get(STEP_COUNT, None)
        if count is None or count.is_meta:
            return torch.zeros(*result.batch_size, 1, dtype=torch.int64, device=result.device)
        return count.to(result.device)

    def _write(self, data: TensorDictBase, count: Tensor) -> None:
        self._latest = count if self._stateful else None
        data.set(STEP_COUNT, count.clone())
        over = count < 0 if self.max_steps is None else count >= self.max_steps
        truncate(data, self._groups, over.squeeze(-1))


class ObservationMap(Transform):
    """Applies `function` to one observation. It may change the shape or the dtype.

    `function` gets a tensor with any leading dimensions, and must keep them. Where the env below
    reads that observation back, the original travels beside it, as ``"raw_"`` plus its name.
    """

    def __init__(self, function: Callable[[Tensor], Tensor], key: Key = "observation") -> None:
        self.function, self._path = function, as_path(key)

    def bind(self, env: TensorDictEnv) -> dict[str, list[Key]]:
        key = as_key(self._path)
        if key not in env.observation_keys:
            raise KeyError(f"{key!r} is not among the env's observations, {env.observation_keys}.")
        self._paths = [self._path, *([(BURNIN,)] if key == "observation" else [])]
        self._raw: dict[Path, Path] = {}
        if key not in env.state_keys:
            return {}
        for path in self._paths:
            self._raw[path] = _raw(path)
        while as_key(self._raw[self._path]) in env.observation_keys:
            self._raw = {path: _raw(raw) for path, raw in self._raw.items()}
        added = [as_key(self._raw[self._path])]
        return {"observation": added, "state": added}

    def undo(self, state: TensorDictBase) -> None:
        for part in _dense_rows(state) if self._raw else ():
            for path, raw in self._raw.items():
                if (value := part.pop(raw, None)) is None:
                    part.pop(path, None)
                else:
                    part.set(path, value)

    def on_reset(self, given: TensorDictBase | None, state: TensorDictBase, fresh: Tensor) -> None:
        self.on_fake(state)

    def on_step(self, given: TensorDictBase, outcome: TensorDictBase) -> None:
        self.on_fake(outcome)

    def on_fake(self, data: TensorDictBase) -> None:
        for part in _dense_rows(data):
            for path in self._paths:
                if (value := part.get(path, None)) is not None:
                    part.set(path, self.function(value))
                    if self._raw:
                        part.set(self._raw[path], value.clone())


def _raw(path: Path) -> Path:
    return (*path[:-1], f"raw_{path[-1]}")


def _dense_rows(data: TensorDictBase) -> list[TensorDictBase]:
    return list(data.tensordicts) if trees.is_lazy(data) else [data]
