"""The function that stands for a loop's critic."""

from __future__ import annotations

from typing import Any

import numpy as np


def value(observations: Any) -> Any:
    """One number for each observation, from 10 to 74: a tensor for a tensor, else NumPy.

    It scatters the row, episode and step, so that a bootstrap from any other observation gives
    another number. Each is exact in float32, and plain arithmetic also works under `vmap`.
    """
    if str(getattr(observations, "dtype", "object")) == "object":  # a list, or "final_obs"
        observations = np.array(list(observations), ndmin=1)
    if observations.shape == (0,):
        return observations
    return value_at(*(observations[..., index] for index in range(3)))


def value_at(row: Any, episode: Any, step: Any) -> Any:
    return 10 + (row * 1009 + episode % 512 * 1511 + step * (1777 + 131 * step)) % 4093 / 64
