"""Actions for a simulator that the kit knows only by its action space."""

from __future__ import annotations

import copy
import hashlib
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from vecspec.spec.program import Reset
from vecspec.spec.values import difference, leaves, snapshot

_POOL, _BLOCK = 192, 24


@dataclass(frozen=True, eq=False)
class Act:
    """A step with these actions, one for each row."""

    rows: tuple[Any, ...]
    tended: bool = False
    """The kit resets the rows that end, as a loop does when autoreset is disabled."""

    @cached_property
    def digest(self) -> bytes:
        parts = (np.asarray(leaf).tobytes() for leaf in leaves([self.rows, self.tended]))
        return hashlib.sha256(b"".join(parts)).digest()

    def with_actions(self, actions: dict[int, Any]) -> Act:
        return replace(self, rows=tuple(actions.get(r, old) for r, old in enumerate(self.rows)))

    def __str__(self) -> str:
        return "step"


Script: TypeAlias = list[Reset | Act]


def fingerprint(script: Script) -> str:
    """Equal for scripts that make the same calls."""
    calls = b"|".join(c.digest if isinstance(c, Act) else str(c).encode() for c in script)
    return hashlib.sha256(calls).hexdigest()


class Actions:
    """A row's actions depend on the row and the call, and not on the width of the batch."""

    def __init__(self, space: Any, seed: int) -> None:
        self._space, self._seed = copy.deepcopy(space), seed
        self._space.seed(abs(seed))
        self._pool = [snapshot(self._space.sample()) for _ in range(_POOL)]

    def pick(self, row: int, tick: int, variant: int = 0) -> Any:
        # A random walk seldom gets anywhere, so some stretches hold one action down.
        block = tick // _BLOCK
        held = block > 0 and self._draw("held", row, block, variant) % 3 == 0
        return self._pool[self._draw(row, -block if held else tick, variant) % _POOL]

    def act(self, rows: Iterable[int], tick: int, variant: int = 0, tended: bool = False) -> Act:
        return Act(tuple(self.pick(row, tick, variant) for row in rows), tended)

    def some(self, count: int) -> list[Any]:
        """As many unlike actions, or all that there are."""
        return list({Act((action,)).digest: action for action in self._pool}.values())[:count]

    def other_than(self, action: Any) -> Any:
        return next((other for other in self._pool if difference(action, other)), action)

    def beyond_bounds(self, action: Any) -> Any:
        """The action with its real-valued leaves too large, as a Gaussian policy gives them."""
        return _beyond(self._space, action)

    def _draw(self, *place: object) -> int:
        # A checksum is linear, so its bits are mixed before a remainder is taken.
        return zlib.crc32(repr((self._seed, place)).encode()) * 0x9E3779B97F4A7C15 % 2**64 >> 40


def _beyond(space: Any, action: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _beyond(part, action[key]) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_beyond, space.spaces, action))
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype or int, np.floating):
        return np.where(np.abs(space.high) < 1e4, space.high + 0.5, action).astype(space.dtype)
    return action
