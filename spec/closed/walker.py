"""The sub-env that makes a closed simulator of a wrapper: it forgets all at a reset."""

from __future__ import annotations

import zlib
from typing import Any

import gymnasium
import numpy as np

from vecspec.spec.closed.recording import point_of
from vecspec.spec.probes.layouts import Layout, fill, space_of


class Walker(gymnasium.Env[Any, Any]):
    """Its results are a scramble of its start and of every action since.

    The reset option `linger` makes the episode one step longer, and changes nothing else.
    """

    def __init__(self, observation: Layout, action: Layout) -> None:
        self.observation_space, self.action_space = space_of(observation), space_of(action)
        self._layout, self._key, self._left = observation, 0, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._key = int(self.np_random.integers(2**32))
        self._left = 3 + self._key % 7 + bool(options and options.get("linger"))
        return observe(self._layout, self._key), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._key = zlib.crc32(point_of(action).tobytes(), self._key)
        self._left -= 1
        ended, truncated = self._left <= 0, self._key % 2 == 0
        reward = float(np.float32(self._key % 255 - 127.5) / 64)
        flags = ended and not truncated, ended and truncated
        return observe(self._layout, self._key), reward, *flags, {}


def observe(layout: Layout, key: int) -> Any:
    stamp = np.random.default_rng(key).uniform(-4, 4, 6).astype(np.float32)
    return fill(layout, key, stamp)
