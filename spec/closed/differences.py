"""Finds where two runs first part."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from vecspec.spec.blame import Channel
from vecspec.spec.closed import limits
from vecspec.spec.closed.recording import Point, Recording, Seen, entries, point_of, shown
from vecspec.spec.values import difference

OBSERVATIONS = frozenset({Channel.OBSERVATION, Channel.FINAL_OBSERVATION})
RESULTS = OBSERVATIONS | {Channel.FLAGS, Channel.REWARD}


class Difference(NamedTuple):
    """The first difference in one row. The place is that in the second run."""

    tick: int
    row: int
    channel: Channel
    problem: str
    size: float

    def __str__(self) -> str:
        verb = "differ" if self.channel is Channel.FLAGS else "differs"
        return f"the {self.channel.replace('_', ' ')} {verb}: {self.problem}"


def equal(first: Point, second: Point) -> bool:
    return first.tobytes() == second.tobytes()


def distance(expected: Point, seen: Point) -> float:
    """The largest error: absolute for small numbers, and relative for large ones."""
    if equal(expected, seen):
        return 0.0
    if expected.shape != seen.shape:
        return np.inf
    with np.errstate(all="ignore"):
        errors = np.abs(expected - seen) / (1 + np.abs(expected))
    errors[(expected == seen) | (np.isnan(expected) & np.isnan(seen))] = 0
    return float(np.nan_to_num(errors, nan=np.inf).max())


def _sizes(expected: Seen, seen: Seen) -> Iterator[tuple[Channel, float]]:
    if expected.reward is not None and seen.reward is not None:
        yield Channel.FLAGS, 0.0 if expected[3:5] == seen[3:5] else np.inf
        yield Channel.REWARD, distance(expected.reward, seen.reward)
    yield Channel.OBSERVATION, distance(expected.point, seen.point)
    if expected.final is not None and seen.final is not None and seen.ended:
        yield Channel.FINAL_OBSERVATION, distance(point_of(expected.final), point_of(seen.final))


def _problem(channel: Channel, expected: Seen, seen: Seen) -> str:
    if channel is Channel.FLAGS:
        return f"expected {expected.flags}, saw {seen.flags}"
    if channel is Channel.REWARD:
        return f"expected {shown(expected.reward)}, saw {shown(seen.reward)}"
    values: tuple[Any, Any] = (
        (expected.final, seen.final)
        if channel is Channel.FINAL_OBSERVATION
        else (expected[0], seen[0])
    )
    return difference(*values) or "its structure is another"


def _named(expected: Seen, seen: Seen, tolerance: float) -> str:
    if expected.point.shape != seen.point.shape:
        return ""
    alike = np.isclose(seen.point, expected.point, tolerance, tolerance, equal_nan=True)
    names = entries(seen.observation, np.flatnonzero(~alike))
    return names and f" (the entries that differ: {names})"


def row_difference(
    pairs: Iterable[tuple[int, Seen, Seen]],
    row: int,
    tolerance: float,
    channels: Collection[Channel] = RESULTS,
    forgives_drift: bool = True,
) -> Difference | None:
    """Rounding errors may grow until they pass any tolerance. A fault comes as a jump."""
    drift = 0.0
    for tick, expected, seen in pairs:
        sizes = [
            (channel, size)
            for channel, size in _sizes(expected, seen)
            if size and channel in channels
        ]
        for channel, size in sizes:
            if size > tolerance:
                if forgives_drift and size < limits.GROWTH * drift:
                    return None
                problem = _problem(channel, expected, seen) + _named(expected, seen, tolerance)
                return Difference(tick, row, channel, problem, size)
        drift = max([drift, *(size for _, size in sizes)])
    return None


def differences(
    first: Recording,
    second: Recording,
    tolerance: float,
    rows: Iterable[int] | None = None,
    channels: Collection[Channel] = RESULTS,
    start: int = 0,
    stop: int | None = None,
    shift: int = 0,
) -> list[Difference]:
    """Each row's difference, earliest first. Call `t` of `second` is held against `t - shift`."""
    end = min(len(second.frames), len(first.frames) + shift)
    ticks = range(start, end if stop is None else min(stop, end))
    pairs = ((t, first.frames[t - shift].digest, second.frames[t].digest) for t in ticks)
    unlike = [t for t, ours, theirs in pairs if ours is None or ours != theirs]
    found = (
        row_difference(
            ((t, first.at(t - shift, r), second.at(t, r)) for t in unlike), r, tolerance, channels
        )
        for r in (second.rows if rows is None else rows)
    )
    return sorted(filter(None, found))
