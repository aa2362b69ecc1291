"""What can go wrong in a probe when a check says so."""

from __future__ import annotations

from contextlib import AbstractContextManager
from enum import StrEnum
from typing import Protocol

ALARM = "the probe was told to fail here"


class Mishap(StrEnum):
    RAISES = "raised"
    LAGS = "was slow"
    STALLS = "stalled"  # only off the caller's thread, since there no timeout could strike
    EXITS = "ended its process with status 0"  # these two only outside the caller's process
    IS_KILLED = "had its process killed"


class Orders(Protocol):
    def given(self, row: int, call: str, mishap: Mishap) -> AbstractContextManager[list[Mishap]]:
        """Have it happen once, in the row's next "reset", "step" or "close" within the block.

        The list holds the mishap afterwards, if it came about.
        """
