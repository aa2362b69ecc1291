"""The caller's copies of host buffers that are read at every step.

They are made by NumPy. For a small tensor that takes two fifths of the time of a `clone`. For a
large one it starts no threads, and touches no fresh pages.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, from_numpy

from vecspec.reference.engine.pages import copier


class HostCopies:
    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        self._arrays = arrays
        self.copiers = [*map(copier, arrays)]

    @classmethod
    def of(cls, buffers: Sequence[Tensor]) -> "HostCopies | None":
        """None if NumPy lacks one of the dtypes."""
        try:
            arrays = [buffer.numpy() for buffer in buffers]
        except TypeError:
            return None
        return cls(arrays)

    def whole(self) -> list[Tensor]:
        return [from_numpy(copy()) for copy in self.copiers]

    def of_rows(self, rows: Sequence[int]) -> list[Tensor]:
        """Those rows of each buffer, which must span all rows."""
        index = np.array(rows)
        return [from_numpy(array.take(index, 0)) for array in self._arrays]
