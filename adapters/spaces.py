"""Other libraries' spaces as Gymnasium's, from which the kit draws a closed subject's actions."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces


def as_gymnasium(space: Any) -> Any:
    """Gym, gymnax and mjlab have classes of their own, with Gymnasium's names and fields."""
    if space is None or isinstance(space, spaces.Space):
        return space
    kinds = {cls.__name__ for cls in type(space).__mro__}
    if "Dict" in kinds:
        return spaces.Dict({key: as_gymnasium(part) for key, part in space.spaces.items()})
    if "Tuple" in kinds:
        return spaces.Tuple(map(as_gymnasium, space.spaces))
    if "Box" in kinds:
        return box(space.shape, space.dtype, space.low, space.high)
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "Discrete" in kinds:
        return spaces.Discrete(int(space.n))
    raise ValueError(f"Gymnasium has no space like {space!r}")


def box(shape: Any, dtype: Any = np.float32, low: Any = -np.inf, high: Any = np.inf) -> spaces.Box:
    """Integers get the limits of their dtype in place of an infinite bound."""
    shape, dtype = tuple(map(int, np.atleast_1d(shape))), np.dtype(dtype)
    limits = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
    bounds = []
    for given, limit in zip((low, high), limits, strict=True):
        wide, bound = np.broadcast_to(given, shape), np.full(shape, limit, dtype)
        np.copyto(bound, wide, "unsafe", where=np.isfinite(wide) | (dtype.kind == "f"))
        bounds.append(bound)
    return spaces.Box(bounds[0], bounds[1], shape, dtype.type)
