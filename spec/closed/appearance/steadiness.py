"""Numbers that a start draws widely and a step hardly moves, such as a position.

They tell a new start from a step, and from an old start under noise, where no number is the same
at every start and every step draws.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.appearance import landmarks
from vecspec.spec.closed.dialect.starts import first_points, starts_run
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.recording import Point
from vecspec.spec.program import Reset


class Steady(NamedTuple):
    numbers: NDArray[np.bool_]
    stride: Point
    """The most that an episode's first step moved each, noise included."""
    gap: Point
    """What usually lies between two starts of one row."""


@shared
def _steady(lab: Lab) -> Steady | None:
    shape, run = landmarks.region(lab).low.shape, starts_run(lab)
    moves = [
        new.point - old.point
        for first, second in itertools.pairwise(run.frames)
        for old, new in zip(first.rows, second.rows, strict=True)
        if isinstance(first.call, Reset) and not new.ended and new.point.shape == shape
    ]
    if len(moves) < limits.MANY:
        return None
    stride = np.abs(moves).max(axis=0)
    gap = np.median(np.abs(np.diff(first_points(run), axis=0)), axis=(0, 1))
    numbers = stride < limits.SELDOM * gap
    return Steady(numbers, stride[numbers], gap[numbers]) if numbers.any() else None


def are_no_restarts(lab: Lab, before: Point, after: Point) -> bool:
    """Whether each of these steps left the steady numbers nearer than a new start would."""
    if (steady := _steady(lab)) is None:
        return False
    return bool((limits.JUMP * np.abs(after - before)[:, steady.numbers] < steady.gap).all())


def autoresets_draw_anew(lab: Lab) -> bool:
    """Whether autoresets begin further from all earlier starts than noise could put them."""
    steady, run = _steady(lab), runs.main(lab)
    ends = sorted(runs.endings(lab, run, followed=1))[: limits.MANY]  # row by row
    # Under a constant seed, only a row's second autoreset and those after it are repeats.
    later = len(ends) - len({ending.row for ending in ends})
    if steady is None or later <= limits.SELDOM * len(ends):
        return False
    starts = [*run.frames[0].rows, *(run.at(e.following, e.row) for e in ends)]
    if any(seen.point.shape != steady.numbers.shape for seen in starts):
        return False
    points = np.array([seen.point[steady.numbers] for seen in starts])
    near = (np.abs(points[:, None] - points) <= steady.stride).all(axis=2)
    return bool(np.tril(near, -1)[len(run.rows) :].any(axis=1).mean() <= limits.SELDOM)
