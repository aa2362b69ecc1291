"""The two clocks of a wait: the time that a worker is allowed, and the time that a caller has."""

from __future__ import annotations

import math
import numbers
from time import monotonic

LOOK_SECONDS = 0.1


class Patience:
    """The time that a worker has left, which passes only while the caller is watching.

    A job that was suspended finds a long gap between two looks. Its workers stood still too, so
    the gap counts for no more than two looks.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = self._left = seconds
        self.look_seconds = min(LOOK_SECONDS, seconds / 8)
        self._looked = monotonic()

    def renew(self) -> None:
        self._left, self._looked = self.seconds, monotonic()

    def run_out(self) -> bool:
        """Take a look."""
        before, self._looked = self._looked, monotonic()
        self._left -= min(self._looked - before, 2 * self.look_seconds)
        return self._left <= 0


def deadline(timeout: float | None) -> float:
    """When a wait of `timeout` seconds ends, on the monotonic clock."""
    if timeout is None:
        return math.inf
    if not (isinstance(timeout, numbers.Real) and float(timeout) >= 0):
        raise ValueError(f"timeout must be None or 0 or more seconds, not {timeout!r}")
    return monotonic() + timeout
