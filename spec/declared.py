"""Holds values and batched spaces against the Gymnasium spaces that a subject declares."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from vecspec.spec.trees import difference, show


def outside(space: Any, value: Any, path: str = "") -> str | None:
    """Say how a snapshot of a value falls outside a space."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner: dict[Any, Any] = dict(_items(space))
        fits = isinstance(value, dict if isinstance(space, spaces.Dict) else list | tuple)
        if (
            not fits
            or len(value) != len(inner)
            or (isinstance(value, dict) and set(inner) - set(value))
        ):
            return f"{path or 'it'} is {show(value)}, which has not the structure of {space}"
        problems = (outside(part, value[key], f"{path}[{key!r}]") for key, part in inner.items())
        return next(filter(None, problems), None)
    if isinstance(space, spaces.Box):
        value = np.asarray(value)
    if space.contains(value):
        return None
    array = np.asarray(value)
    return f"{path or 'it'} is {show(value)} ({array.dtype}, shape {array.shape}), outside {space}"


def batched_problem(single: Any, batched: Any, width: int) -> str | None:
    """Say how `batched` differs from `width` copies of `single`, in whatever form it takes."""
    if isinstance(batched, spaces.Tuple) and list(batched.spaces) == [single] * width:
        return None
    wrong = f"{batched} is not {width} rows of {single}"
    if isinstance(single, spaces.Dict | spaces.Tuple):
        ours, theirs = dict(_items(single)), dict(_items(batched))
        if ours.keys() != theirs.keys():
            return wrong
        problems = (batched_problem(part, theirs[key], width) for key, part in ours.items())
        return next(filter(None, problems), None)
    one, many = _bounds(single), _bounds(batched)
    if one is None:
        return None  # a space that the kit does not know may be batched in any way
    if many is None or difference([np.stack([bound] * width) for bound in one], list(many)):
        return wrong
    exact = isinstance(single, spaces.Box)
    return wrong if exact and single.dtype != batched.dtype else None


def _items(space: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(space, spaces.Dict):
        yield from space.spaces.items()
    elif isinstance(space, spaces.Tuple):
        yield from enumerate(space.spaces)


def _bounds(space: Any) -> tuple[Any, Any] | None:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.ones(space.shape, int)
    return None
