"""Looks into a simulator's attributes, without changing any."""

from __future__ import annotations

import inspect
import itertools
import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from vecspec.spec.closed.recording import LARGE
from vecspec.spec.values import leaves, snapshot

_DEPTH, _OBJECTS = 6, 2000
_IN_STEPS = ("max_episode_length", "max_episode_steps")
"""Isaac Lab, rsl_rl and Gymnasium count these in steps. Others may be seconds or frames."""
_LIMITS = (
    *_IN_STEPS,
    "_max_episode_steps",
    "max_steps_in_episode",
    "episode_length",
    "time_limit",
    "max_steps",
)


def _reachable(subject: object) -> Iterator[tuple[str, Any]]:
    """What the adapter holds, what that holds and so on, the nearest first. Each has its path."""
    queue, known = deque[tuple[tuple[str, ...], Any]]([((), subject)]), set[int]()
    while queue and len(known) < _OBJECTS:
        path, value = queue.popleft()
        if id(value) in known or isinstance(value, type | ModuleType | spaces.Space):
            continue
        known.add(id(value))
        yield ".".join(path[1:]), value
        if len(path) < _DEPTH:
            queue.extend(((*path, str(name)), part) for name, part in _members(value))


def _members(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(zip(getattr(value, "_fields", range(2)), value, strict=False))
    with suppress(TypeError):
        return list(vars(value).items())
    return []


def with_rows(subject: object, width: int, returned: Any) -> dict[str, Any]:
    """A copy of each small array of numbers that has a line for each row, unless returned."""
    found, shown = {}, set(map(id, leaves(returned)))
    for path, value in _reachable(subject):
        if path and id(value) not in shown and hasattr(type(value), "__array__"):
            with suppress(Exception):  # an array of a kind that NumPy cannot hold, such as a key
                if tuple(value.shape[:1]) == (width,) and math.prod(value.shape) <= LARGE * width:
                    found[path] = snapshot(value)
    arrays = {path: one for path, one in found.items() if isinstance(one, np.ndarray)}
    return {path: one for path, one in arrays.items() if one.dtype.kind in "biuf"}


def declared_limit(subject: object, in_steps: bool) -> int | None:
    # What lies under a wrapper may count other steps than the caller's.
    holders = (holder for path, holder in _reachable(subject) if not (in_steps and path))
    for holder, name in itertools.product(holders, _IN_STEPS if in_steps else _LIMITS):
        # Asking for what an object lacks may be passed on to its workers.
        if inspect.getattr_static(holder, name, None) is not None:
            with suppress(Exception):
                return int(getattr(holder, name))
    return None
