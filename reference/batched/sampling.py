"""Random actions from Gymnasium spaces, for a whole batch at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from vecspec.reference.batched.layout import Leaf


def bounds(row_spaces: Sequence[Any], leaf: Leaf) -> tuple[NDArray[Any], NDArray[Any]]:
    """The lowest and highest value of each element, from a space a row or one for all rows."""
    ends = []
    for space in row_spaces:
        if isinstance(space, spaces.Box):
            ends.append((space.low, space.high))
        elif isinstance(space, spaces.MultiBinary):
            ends.append((np.zeros(space.shape, np.int8), np.ones(space.shape, np.int8)))
        else:
            sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
            ends.append((space.start, space.start + (sizes - 1)))
    low, high = (
        np.array(np.broadcast_to(end[0] if len(end) == 1 else end, leaf.shape), row_spaces[0].dtype)
        for end in zip(*ends, strict=True)
    )
    return low, high


def drawer(
    row_spaces: Sequence[Any], leaf: Leaf, generator: np.random.Generator
) -> Callable[[], NDArray[Any]]:
    """Draws with `generator`, so that the rows' own random streams are left alone."""
    low, high = bounds(row_spaces, leaf)
    if not leaf.dtype.is_floating_point:
        return lambda: np.asarray(generator.integers(low, high, dtype=low.dtype, endpoint=True))
    box = spaces.Box(low, high, dtype=low.dtype.type, seed=generator)
    return lambda: np.asarray(box.sample())
