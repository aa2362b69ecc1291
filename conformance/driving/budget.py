"""What a subject can afford. It gets every witness, short of a batch too wide for the machine."""

from __future__ import annotations

import sys
from dataclasses import replace

from vecspec.spec.bench import Profile
from vecspec.spec.closed.lab import Allowance

SLOW_SECONDS = 0.5
"""A subject that takes longer than this to start three rows has the trait `slow_start`."""
COSTLY_SECONDS = 10.0
"""A closed subject that takes longer to build is built once: a check would take half an hour."""
EVERY_INSTANCE = "--trait reuse_instance=false"

# Row 32 is the first beyond a 32-bit mask, and row 10 the first that sorts wrongly as text.
_WIDE, _NARROW = 33, 11


USUAL = Allowance(4, (1, 2, 3, 5, 7, 9, 17, 33, 65), 4, 120, 2500, 2500, 500, sys.maxsize)
FRUGAL = Allowance(3, (1, 5), 1, 40, 1200, 40, 160, 160)
"""For a closed subject with a slow start, whose steps tend to be slow too."""


class Budget:
    def __init__(self, profile: Profile) -> None:
        traits = profile.traits
        self.packs = bool(traits.slow_start or traits.tensordict)
        """Checks try several things on one instance, where that is sound."""
        slow = profile.start_seconds > SLOW_SECONDS
        costly = traits.slow_start and (slow or profile.workers_per_row)
        self.follows_selection = bool(costly or traits.tensordict or traits.closed)
        """Only the selected clauses' witnesses run. Otherwise all do, whatever `-k` says."""
        self.generated = (10, 5) if traits.slow_start else (20, 6) if self.packs else (32, 9)
        """The number of generated programs, and the most rows in one."""
        self.closed = FRUGAL if traits.slow_start else USUAL
        if traits.functional:  # each width is compiled anew
            self.closed = replace(self.closed, widths=FRUGAL.widths)
        self.widest: int | None = None
        """The most rows in a batch. Hundreds of processes, or of slow rows, could fill the memory
        or outlast the deadline, and that would be no fault of the subject."""
        if costly and (slow or profile.workers_per_row >= 1):
            widest = _WIDE if profile.start_seconds < 2 * SLOW_SECONDS else _NARROW
            self.widest = widest + -widest % (traits.width_multiple or 1)

    def objection(self, width: int) -> str:
        """Why a batch of this width is left out; empty if it is not."""
        if self.widest is None or width <= self.widest:
            return ""
        return f"batches of over {self.widest} rows were left out: pass --trait slow_start=false"
