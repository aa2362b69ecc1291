"""The pulse: a page of shared memory on which a child says which call it is in."""

from __future__ import annotations

import mmap
import struct
import time
from typing import NamedTuple

_LAYOUT = struct.Struct("di200s100s")


class Beat(NamedTuple):
    time: float
    tick: int
    label: str
    blame: str


class Pulse:
    """Survives the child that writes it, however that one ends."""

    def __init__(self) -> None:
        self._page = mmap.mmap(-1, _LAYOUT.size)
        self.beat("", -1, "")

    def beat(self, label: str, tick: int, blame: str) -> None:
        text = label.encode(errors="replace")
        self._page[:] = _LAYOUT.pack(time.monotonic(), tick, text, blame.encode())

    def last(self) -> Beat:
        while True:
            # A single read may catch the page half written.
            first, second = self._page[:], self._page[:]
            moment, tick, label, blame = _LAYOUT.unpack(first)
            if first == second:
                texts = (text.rstrip(b"\0").decode(errors="replace") for text in (label, blame))
                return Beat(moment, tick, *texts)
