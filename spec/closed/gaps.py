"""Finds where two runs first part."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from vecspec.spec.closed.recording import Point, Recording, Seen, point_of, shown
from vecspec.spec.values import difference


class Part(StrEnum):
    FLAGS = "flags"
    REWARD = "reward"
    OBSERVATION = "observation"
    FINAL = "final observation"


EVERY_PART = frozenset(Part)
OBSERVATIONS = frozenset({Part.OBSERVATION, Part.FINAL})
_GROWTH = 100


class Gap(NamedTuple):
    """The first difference in one row. The place is that in the second run."""

    tick: int
    row: int
    part: Part
    problem: str
    size: float

    def __str__(self) -> str:
        return f"the {self.part} differ{'s' * (self.part is not Part.FLAGS)}: {self.problem}"


def distance(expected: Point, seen: Point) -> float:
    """The largest error: absolute for small numbers, and relative for large ones."""
    if expected.tobytes() == seen.tobytes():
        return 0.0
    if expected.shape != seen.shape:
        return np.inf
    with np.errstate(all="ignore"):
        errors = np.abs(expected - seen) / (1 + np.abs(expected))
    errors[(expected == seen) | (np.isnan(expected) & np.isnan(seen))] = 0
    return float(np.nan_to_num(errors, nan=np.inf).max())


def _sizes(expected: Seen, seen: Seen) -> Iterator[tuple[Part, float]]:
    if expected.reward is not None and seen.reward is not None:
        yield Part.FLAGS, 0.0 if expected[3:5] == seen[3:5] else np.inf
        yield Part.REWARD, distance(expected.reward, seen.reward)
    yield Part.OBSERVATION, distance(expected.point, seen.point)
    if expected.final is not None and seen.final is not None and seen.ended:
        yield Part.FINAL, distance(point_of(expected.final), point_of(seen.final))


def _problem(part: Part, expected: Seen, seen: Seen) -> str:
    if part is Part.FLAGS:
        return f"expected {expected.flags}, saw {seen.flags}"
    if part is Part.REWARD:
        return f"expected {shown(expected.reward)}, saw {shown(seen.reward)}"
    values: tuple[Any, Any] = (
        (expected.final, seen.final) if part is Part.FINAL else (expected[0], seen[0])
    )
    return difference(*values) or "its structure is another"


def row_gap(
    pairs: Iterable[tuple[int, Seen, Seen]],
    row: int,
    tolerance: float,
    parts: Collection[Part] = EVERY_PART,
    forgives_drift: bool = True,
) -> Gap | None:
    """Rounding errors may grow until they pass any tolerance. A fault comes as a jump."""
    drift = 0.0
    for tick, expected, seen in pairs:
        sizes = [(part, size) for part, size in _sizes(expected, seen) if size and part in parts]
        for part, size in sizes:
            if size > tolerance:
                if forgives_drift and size < _GROWTH * drift:
                    return None
                return Gap(tick, row, part, _problem(part, expected, seen), size)
        drift = max([drift, *(size for _, size in sizes)])
    return None


def gaps(
    first: Recording,
    second: Recording,
    tolerance: float,
    rows: Iterable[int] | None = None,
    parts: Collection[Part] = EVERY_PART,
    start: int = 0,
    stop: int | None = None,
    shift: int = 0,
) -> list[Gap]:
    """Each row's gap, earliest first. Call `t` of `second` is held against `t - shift`."""
    end = min(len(second.frames), len(first.frames) + shift)
    ticks = range(start, end if stop is None else min(stop, end))
    found = (
        row_gap(((t, first.at(t - shift, r), second.at(t, r)) for t in ticks), r, tolerance, parts)
        for r in (second.rows if rows is None else rows)
    )
    return sorted(filter(None, found))
