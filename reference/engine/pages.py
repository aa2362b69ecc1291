"""Copies large arrays onto pages that have been used before.

The allocator gives a large block back to the system when it is freed. Each page of the next one
then costs a fault, which is several times dearer than copying to it.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGE_BYTES = 2**18
# Blocks that await their next use may take this much, or be two.
_SPARE_BYTES = 2**25


def copier(source: NDArray[Any]) -> Callable[[], NDArray[Any]]:
    """Make the function that returns a copy of `source`, which belongs to whoever calls it.

    A copy's memory is used again only when it, and every view and tensor of it, has been dropped.
    """
    if source.nbytes < LARGE_BYTES:
        return source.copy
    spare: deque[NDArray[np.uint8]] = deque(maxlen=max(2, _SPARE_BYTES // source.nbytes))

    def copy() -> NDArray[Any]:
        block = spare.pop() if spare else np.empty(source.nbytes, np.uint8)
        # The memoryview hides the block from NumPy, so that every view has this array as its base.
        lease = np.frombuffer(block.data, source.dtype)
        weakref.finalize(lease, spare.append, block)
        array = lease.reshape(source.shape)
        array[...] = source
        return array

    return copy
