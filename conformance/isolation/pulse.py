"""The pulse: a page of shared memory on which a job says which call it is in."""

from __future__ import annotations

import mmap
import os
import struct
from pathlib import Path
from typing import Any, NamedTuple

_LAYOUT = struct.Struct("Qiddi200s100s")

START_SECONDS = 60.0
"""The least time that a target gets for its imports."""
FIRST_CALL_SECONDS = 30.0
"""The least time for an interpreter's first call, in which a simulator may load or compile."""
WARM_UP = 6
"""The timeouts that a simulator gets for a call in which it may compile or load a scene."""
KIT_SECONDS = 120.0
"""The least time that the kit's own code gets between two calls to the subject."""


class Beat(NamedTuple):
    number: int
    pid: int
    least: float
    """The seconds that it may last, however short the timeout."""
    timeouts: float
    """How many times the timeout it may last."""
    tick: int
    label: str
    blame: str


class Pulse:
    """Survives the process that writes it, however that one ends."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._number = folder, 0
        with open(folder / "pulse", "r+b") as file:
            self._page = mmap.mmap(file.fileno(), _LAYOUT.size)

    @staticmethod
    def create(folder: Path) -> None:
        # Written out, since a full disk would be a crash at the first write to a sparse page.
        (folder / "pulse").write_bytes(bytes(_LAYOUT.size))

    def __reduce__(self) -> tuple[Any, ...]:
        return Pulse, (self._folder,)

    def beat(
        self, least: float, tick: int = -1, label: str = "", blame: str = "", timeouts: float = 1
    ) -> None:
        self._number += 1
        texts = label.encode(errors="replace"), blame.encode()
        self._page[:] = _LAYOUT.pack(self._number, os.getpid(), least, timeouts, tick, *texts)

    def go_on(self) -> None:
        """The call is getting somewhere, so its time starts anew."""
        self._number += 1
        struct.pack_into("Q", self._page, 0, self._number)

    def last(self) -> Beat:
        while (page := self._page[:]) != self._page[:]:
            pass  # a single read may catch the page half written
        number, pid, least, timeouts, tick, *texts = _LAYOUT.unpack(page)
        label, blame = (text.rstrip(b"\0").decode(errors="replace") for text in texts)
        return Beat(number, pid, least, timeouts, tick, label, blame)
