"""The spaces that `GymVectorEnv` declares for its rows."""

from __future__ import annotations

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space

from vecspec.reference.engine.gym_rows import GymRows
from vecspec.reference.engine.trees import Tree

ObservationMode = str | tuple[Space[Any], Space[Any]]


def check_observation_mode(mode: object) -> None:
    is_pair = isinstance(mode, tuple) and [isinstance(item, Space) for item in mode] == [True] * 2
    if not is_pair and mode not in ("same", "different"):
        raise ValueError(
            f"observation_mode is {mode!r}; use 'same', 'different', or a pair of the batched "
            "and the single observation space"
        )


def warn_of_unlike_rows(rows: GymRows, mode: ObservationMode) -> None:
    """Gymnasium refuses these rows, so a script may rely on that to catch a wrong env id."""
    first = rows.descriptions[0]
    for kind in ("observation_space", "action_space"):
        for row, own in enumerate(rows.descriptions):
            if kind == "observation_space" and mode != "same":
                alike = own.structure[0] == first.structure[0]
            else:
                alike = _same(getattr(first, kind), getattr(own, kind))
            if not alike:
                hint = "If only their bounds differ, pass observation_mode='different'. "
                warnings.warn(
                    f"the rows have unlike spaces, which Gymnasium would refuse: row 0 has the "
                    f"{kind} {getattr(first, kind)}, and row {row} has {getattr(own, kind)}. "
                    f"{hint if kind == 'observation_space' and mode == 'same' else ''}"
                    "If that is meant, filter out this warning",
                    stacklevel=2,
                )
                break


def _same(first: Space[Any], other: Space[Any]) -> bool:
    """A custom space without `__eq__` equals only itself, which says nothing."""
    return bool(first == other) or (
        type(first) is type(other) and type(first).__eq__ is object.__eq__
    )


def batched_space(singles: list[Space[Any]], tree: Tree) -> Space[Any]:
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
