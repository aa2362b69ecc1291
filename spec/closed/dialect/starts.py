"""Samples of how episodes start after explicit resets, and what they tell about other starts."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vecspec.spec.closed import limits
from vecspec.spec.closed.lab import Lab, Session, shared
from vecspec.spec.closed.recording import Point, Recording, Seen
from vecspec.spec.closed.relation import require
from vecspec.spec.closed.runs import choose
from vecspec.spec.program import Reset
from vecspec.spec.traits import Seeding


def key_of(*steps: Seen) -> int:
    """Equal for equal results."""
    parts = ((s.point.tobytes(), s.reward is None or s.reward.tobytes(), s[3:5]) for s in steps)
    return zlib.crc32(repr(list(parts)).encode())


def chance_of_match(keys: Sequence[Hashable]) -> float:
    """How often two independent draws would be equal, judged generously from these."""
    return sum((count / len(keys)) ** 2 for count in Counter(keys).values())


@dataclass(frozen=True)
class Sample:
    """The beginning of an episode in every row, with the same actions for all."""

    tick: int
    seed: int | None
    firsts: tuple[int, ...]
    """The key of each row's first observation."""
    keys: tuple[int, ...]
    """The key of each row's first few results."""


def record_starts(lab: Lab, seeds: Sequence[int | None], num_envs: int | None = None) -> Recording:
    """A reset with each of these seeds, and the same few steps after each."""

    def drive(session: Session) -> None:
        for seed in seeds:
            session.do(Reset(seed))
            for tick in range(1, 4):
                if session.do(choose(lab, session, tick, [0] * session.width)).ended:
                    break

    return lab.complete(lab.record(("starts", tuple(seeds)), drive, num_envs))


def samples_in(run: Recording) -> list[Sample]:
    resets = [(t, f.call) for t, f in enumerate(run.frames) if isinstance(f.call, Reset)]
    stops = [tick for tick, _ in resets[1:]] + [len(run.frames)]
    firsts = _random_parts([[seen.point for seen in run.frames[tick].rows] for tick, _ in resets])
    return [
        Sample(
            tick,
            call.seed if isinstance(call.seed, int) else None,
            tuple(zlib.crc32(point.tobytes()) for point in points),
            tuple(key_of(*(f.rows[row] for f in run.frames[tick:stop])) for row in run.rows),
        )
        for (tick, call), stop, points in zip(resets, stops, firsts, strict=True)
    ]


def _random_parts(starts: list[list[Point]]) -> list[list[Point]]:
    """Leave out what never changes in any row, such as its number, which would hide a twin."""
    if len({point.shape for points in starts for point in points}) > 1:
        return starts
    stacked = np.array(starts)
    varies = (stacked != stacked[0]).any(axis=(0, 1))
    return [[point[varies] for point in points] for points in starts]


def starts_run(lab: Lab) -> Recording:
    """Several seeds in a row, each followed by resets without one."""
    plan = [seed for step in range(10) for seed in (lab.seed + step * step, None, None)]
    return record_starts(lab, [None] * len(plan) if lab.traits.seeding is Seeding.NONE else plan)


@shared
def samples(lab: Lab) -> list[Sample]:
    return samples_in(starts_run(lab))


@dataclass(frozen=True)
class Region:
    """The box in which the first observations of explicit resets lie."""

    low: Point
    high: Point

    @classmethod
    def around(cls, points: Point) -> Region:
        return cls(points.min(axis=0), points.max(axis=0))

    @property
    def fixed(self) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        """The numbers that are the same at every start, such as a step count or a score."""
        return np.asarray(self.low == self.high)

    def strays(self, points: Point) -> NDArray[np.bool_]:
        """Which numbers of a point, or of several, lie outside."""
        with np.errstate(all="ignore"):
            margin = (self.high - self.low) * limits.MARGIN + 1e-6
            return np.asarray((points < self.low - margin) | (points > self.high + margin))

    def holds(self, point: Point) -> bool:
        return point.shape == self.low.shape and not self.strays(point).any()


def first_points(run: Recording) -> Point:
    """What each reset of a run returned: a plane for each reset, with a line for each row."""
    resets = (frame for frame in run.frames if isinstance(frame.call, Reset))
    points = [[seen.point for seen in frame.rows] for frame in resets]
    require(len({one.shape for rows in points for one in rows}) == 1, "observations vary in size")
    return np.array(points)


@shared
def start_region(lab: Lab) -> Region:
    return Region.around(np.concatenate(first_points(starts_run(lab))))


@shared
def starts_are_rich(lab: Lab) -> bool:
    """Whether a row nearly never starts twice in the same way, so that a repeat is no chance."""
    columns = list(zip(*(sample.firsts for sample in samples(lab)), strict=True))
    return all(len(set(keys)) >= limits.DISTINCT * len(keys) for keys in columns)


def same_draws(lab: Lab, first: Point, second: Point) -> bool:
    """Whether two starts have a random number in common, and so come from the same draws."""
    fixed = start_region(lab).fixed
    if not first.shape == second.shape == fixed.shape:
        return False
    real = (first != np.round(first, 3)) & ~fixed
    return bool(fixed.all() or (starts_are_rich(lab) and (first == second)[real].any()))
