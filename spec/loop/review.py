"""What comparing a loop's entries with its history finds. Each aspect belongs to one clause."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from vecspec.spec.loop.entries import Batch, Entry
from vecspec.spec.loop.history import Place

TOLERANCE = 2e-5
"""Relative to the largest number involved. Float32 sums stay well within it, and the values that
the known mistakes bootstrap from are far outside it."""
FAINT = 0.01
"""A discount below this leaves too little of a bootstrap or a trace to judge."""
MOST = 0.9
"""The share of entries that a reading must fit, to count as how the loop works. It is below 1
so that a second mistake does not hide the first."""


class Aspect(Enum):
    RUNNING = auto()
    OBSERVATION = auto()
    RESTART = auto()
    ACTION = auto()
    REWARD = auto()
    NEXT_OBSERVATION = auto()
    FINAL_OBSERVATION = auto()
    FLAG = auto()
    LOST = auto()
    TAIL = auto()
    DOUBLED = auto()
    TERMINATION = auto()
    BOTH_FLAGS = auto()
    TRUNCATION = auto()
    BOOTSTRAP = auto()
    APPROXIMATION = auto()
    TRACE = auto()
    LAST_STEP = auto()
    RETURN = auto()
    KEPT = auto()


@dataclass(frozen=True)
class Mistake:
    message: str
    batch: Batch
    place: Place | None
    """The observation of the entry that is wrong or missing."""
    key: str = "observations"

    @classmethod
    def of(cls, entry: Entry, key: str, message: str) -> Mistake:
        return cls(message, entry.batch, entry.place, key)


@dataclass
class Review:
    keys: Sequence[str]
    """What the loop returned."""
    tolerance: float = TOLERANCE
    mistakes: dict[Aspect, list[Mistake]] = field(default_factory=lambda: defaultdict(list))
    held: set[Aspect] = field(default_factory=set)
    """The aspects that were found right somewhere, and could have been wrong there."""
    obstacles: dict[Aspect, Aspect | str] = field(default_factory=dict)
    """Why an aspect may not have been judged: a mistake in another, or a reason."""
    notes: list[str] = field(default_factory=list)

    def close(self, seen: float, right: float, *terms: float) -> bool:
        return abs(seen - right) <= self.tolerance * max(map(abs, (right, *terms)))

    def blame(self, aspect: Aspect, entry: Entry, key: str, message: str) -> None:
        self.mistakes[aspect].append(Mistake.of(entry, key, message))

    def block(self, obstacle: Aspect | str, *aspects: Aspect) -> None:
        self.obstacles |= dict.fromkeys(aspects, obstacle)

    def fold(self, aspect: Aspect, into: Aspect) -> None:
        """If `into` has a mistake, those of `aspect` are its symptoms."""
        if into in self.mistakes and aspect in self.mistakes:
            del self.mistakes[aspect]
            self.held.discard(aspect)
            self.block(into, aspect)
