"""What one run shows of an episode's age: the numbers that every start has, clocks, time limits.

These need no second run, so they also serve a subject with a shared stream or with noise. Each is
learnt from episodes that an explicit reset began, and then expected of the others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vecspec.spec.blame import Channel
from vecspec.spec.closed import runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.dialect.repeating import own_channels
from vecspec.spec.closed.dialect.starts import Region, start_region
from vecspec.spec.closed.lab import Lab, Session, shared
from vecspec.spec.closed.recording import Ending, Point, Recording, Seen
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Divergence, NotExercised

Place = tuple[Recording, int, int]
"""A run, a call and a row."""

_MOSTLY, _SELDOM = 0.8, 1e-4


class Clock(NamedTuple):
    """A number of the observation that counts the steps of the episode."""

    place: int
    start: float
    stride: float

    def reads(self, point: np.ndarray[tuple[int, ...], np.dtype[np.float64]]) -> int | None:
        with np.errstate(all="ignore"):
            steps = (
                (point[self.place] - self.start) / self.stride
                if self.place < len(point)
                else np.nan
            )
        return round(steps) if np.isfinite(steps) else None


def region(lab: Lab) -> Region:
    if Channel.OBSERVATION not in own_channels(lab):
        raise NotExercised("running statistics change the observations")
    return start_region(lab)


def ordinary_steps(lab: Lab, run: Recording) -> Iterator[tuple[Seen, Seen]]:
    """What a row returned before and at each step that neither ends nor restarts it."""
    waits = lab.traits.autoreset is Autoreset.NEXT_STEP
    for before, frame in zip(run.frames, run.frames[1:], strict=False):
        for old, new in zip(before.rows, frame.rows, strict=True):
            if isinstance(frame.call, Act) and not new.ended and not (waits and old.ended):
                yield old, new


def beyond_chance(lab: Lab, count: int, lands: Callable[[Point], bool]) -> bool:
    """Whether so many steps from outside the starts would hardly all land there by themselves."""
    box = region(lab)
    away = [new for old, new in ordinary_steps(lab, runs.main(lab)) if not box.holds(old.point)]
    chance = (sum(lands(new.point) for new in away) + 0.5) / (len(away) + 1)
    return chance**count < _SELDOM


@shared
def clock(lab: Lab) -> Clock | None:
    box = region(lab)
    steps = [
        new.point - old.point
        for old, new in ordinary_steps(lab, runs.main(lab))
        if old.point.shape == new.point.shape == box.low.shape
    ]
    if len(steps) < 8:
        return None
    with np.errstate(all="ignore"):
        steady = (np.abs(steps - steps[0]) <= np.abs(steps[0]) / 100).all(axis=0)
    for place in np.flatnonzero(steady & box.fixed & (steps[0] != 0)):
        return Clock(int(place), float(box.low[place]), float(np.mean(steps, axis=0)[place]))
    return None


def stale_start(lab: Lab, places: Sequence[Place]) -> Divergence | None:
    """These must be first observations, and have what all first observations have."""
    box, counter = region(lab), clock(lab)
    places = [p for p in places if p[0].at(*p[1:]).point.shape == box.low.shape]
    if not places:
        return None
    points = np.array([run.at(tick, row).point for run, tick, row in places])
    wrong = box.fixed & ~np.isclose(points, box.low, rtol=1e-4, atol=1e-4, equal_nan=True)
    # A rare start may be new to the samples, but not most of the time.
    telling = wrong.sum(axis=0) >= max(3, len(places) / 2)
    if counter:
        telling[counter.place] = True
    for which, number in np.argwhere(wrong & telling):
        run, tick, row = places[int(which)]
        message = (
            f"this is no first observation: its number {number} is {points[which, number]:g}, "
            f"and {box.low[number]:g} after every explicit reset"
        )
        return run.divergence(tick, row, message)
    return None


def wrong_limit(lab: Lab, run: Recording, later: Sequence[Ending]) -> Divergence | None:
    """These episodes must be truncated after as many steps as those of explicit resets."""
    truncated = [ending for ending in later if run.at(ending.tick, ending.row).truncated]
    main = runs.main(lab)
    usual = {
        ending.length
        for ending in main.endings(lab.traits.autoreset)
        if ending.began == 0 and main.at(ending.tick, ending.row).truncated
    }
    if not truncated or {ending.length for ending in truncated} == usual:
        return None
    limits = time_limits(lab, max(usual | {e.length for e in runs.endings(lab)}) + 2)
    judged = [ending for ending in truncated if ending.row in limits]
    wrong = [ending for ending in judged if ending.length != limits[ending.row]]
    if not wrong or len(wrong) < _MOSTLY * len(judged):
        return None
    ending = wrong[0]
    message = (
        f"the episode was truncated after {ending.length} steps. "
        f"After a full reset, that always takes {limits[ending.row]}"
    )
    return run.divergence(ending.tick, ending.row, message)


@shared
def time_limits(lab: Lab, steps: int) -> dict[int, int]:
    """The limit of each row that has one, seen over many full resets."""

    def drive(session: Session) -> None:
        for episode in range(min(12, max(1, lab.max_steps // steps))):
            session.do(Reset(None if episode else lab.seed))
            session.do(Reset())
            for tick in range(episode * steps, (episode + 1) * steps):
                ended = session.do(runs.choose(lab, session, tick + 1, tended=lab.tends)).ended
                if ended and lab.stops:
                    break

    run = lab.complete(lab.record(("limits", steps), drive))
    lengths: dict[int, list[int]] = {}
    for ending in run.endings(lab.traits.autoreset):
        explicit = isinstance(run.frames[ending.began].call, Reset)
        if explicit and run.at(ending.tick, ending.row).truncated:
            lengths.setdefault(ending.row, []).append(ending.length)
    steady = all(len(set(seen)) == 1 for seen in lengths.values())
    enough = sum(map(len, lengths.values())) >= 8
    return {row: seen[0] for row, seen in lengths.items()} if steady and enough else {}


def jumped_to_a_start(lab: Lab, before: Point, after: Point) -> bool:
    """Whether more than the clock went back to its start. A phase or an hour wraps by itself."""
    box, counter = region(lab), clock(lab)
    rewound = before.copy()
    if counter and counter.place < len(rewound):
        rewound[counter.place] = counter.start
    return box.holds(after) and not box.holds(rewound)
