"""What one run shows of an episode's age: the numbers that every start has, clocks, time limits.

These need no second run, so they also serve a subject with a shared stream or with noise. Each is
learnt from episodes that an explicit reset began, and then expected of the others.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecspec.spec.blame import Channel
from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.dialect.repeating import own_channels
from vecspec.spec.closed.dialect.starts import Region, start_region
from vecspec.spec.closed.lab import Lab, Session, shared
from vecspec.spec.closed.recording import Episode, Point, Recording, entries
from vecspec.spec.closed.relation import if_possible, require
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Divergence, NotExercised

Place = tuple[Recording, int, int]
"""A run, a call and a row."""


class Clock(NamedTuple):
    """A number of the observation that counts the steps of the episode."""

    place: int
    start: float
    stride: float

    def reads(self, point: Point) -> int | None:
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


def rough_region(lab: Lab) -> Region:
    """Where there is no reset to sample starts with: those of the autoresets, right or wrong."""
    if Channel.OBSERVATION not in own_channels(lab) or if_possible(start_region, lab) is not None:
        return region(lab)
    run = runs.main(lab)
    points = [run.at(e.following, e.row).point for e in runs.endings(lab, run, followed=1)]
    require(all(p.shape == run.at(0, 0).point.shape for p in points), "observations vary in size")
    return Region.around(np.array(points))


class Steps(NamedTuple):
    """Steps of rows, one in each line of every array."""

    places: NDArray[np.int_]
    """The call and the row."""
    before: Point
    after: Point
    rewards: Point


@shared
def ordinary_steps(lab: Lab) -> Steps:
    return ordinary_steps_of(lab, runs.main(lab))


def ordinary_steps_of(lab: Lab, run: Recording) -> Steps:
    """Those that neither end nor restart their row."""
    waits = lab.traits.autoreset is Autoreset.NEXT_STEP
    shape = run.at(0, 0).point.shape
    found = [
        ((tick, row), old.point, new.point, 0.0 if new.reward is None else new.reward.sum())
        for tick, (before, frame) in enumerate(itertools.pairwise(run.frames), 1)
        for row, (old, new) in enumerate(zip(before.rows, frame.rows, strict=True))
        if not (new.ended or (waits and old.ended)) and old.point.shape == new.point.shape == shape
    ]
    sizes = enumerate([(2,), shape, shape, ()])
    return Steps(*(np.reshape([one[i] for one in found], (len(found), *n)) for i, n in sizes))


def steps_from_afar(lab: Lab) -> Point:
    """Where the ordinary steps from outside the starts have led."""
    box, steps = region(lab), ordinary_steps(lab)
    return np.asarray(steps.after[box.strays(steps.before).any(axis=1)])


def beyond_chance(lab: Lab, count: int, lands: Callable[[Point], bool]) -> bool:
    """Whether so many steps from outside the starts would hardly all land there by themselves."""
    away = steps_from_afar(lab)
    return ((sum(map(lands, away)) + 0.5) / (len(away) + 1)) ** count < limits.COINCIDENCE


@shared
def clock(lab: Lab) -> Clock | None:
    box, steps = region(lab), ordinary_steps(lab)
    if len(steps.after) < limits.ENOUGH:
        return None
    with np.errstate(all="ignore"):
        strides = steps.after - steps.before
        steady = (np.abs(strides - strides[0]) <= np.abs(strides[0]) * limits.JITTER).all(axis=0)
    for place in np.flatnonzero(steady & box.fixed & (strides[0] != 0)):
        return Clock(int(place), float(box.low[place]), float(strides[:, place].mean()))
    return None


def stale_start(lab: Lab, places: Sequence[Place]) -> Divergence | None:
    """These must be first observations, and have what all first observations have."""
    box, counter = region(lab), clock(lab)
    places = [p for p in places if p[0].at(*p[1:]).point.shape == box.low.shape]
    if not places:
        return None
    points = np.array([run.at(tick, row).point for run, tick, row in places])
    wrong = box.fixed & ~np.isclose(
        points, box.low, limits.ROUNDING, limits.ROUNDING, equal_nan=True
    )
    # A rare start may be new to the samples, but not most of the time.
    telling = wrong.sum(axis=0) >= max(limits.FEW, len(places) / 2)
    if counter:
        telling[counter.place] = True
    for which, number in np.argwhere(wrong & telling):
        run, tick, row = places[int(which)]
        message = (
            f"this is no first observation: {entries(run.at(tick, row).observation, [number])} is "
            f"{points[which, number]:g}, "
            f"and {box.low[number]:g} after every explicit reset"
        )
        return run.divergence(tick, row, message)
    return None


def wrong_limit(lab: Lab, run: Recording, later: Sequence[Episode]) -> Divergence | None:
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
    lengths = time_limits(lab, max(usual | {e.length for e in runs.endings(lab)}) + 2)
    judged = [ending for ending in truncated if ending.row in lengths]
    wrong = [ending for ending in judged if ending.length != lengths[ending.row]]
    if not wrong or len(wrong) < (1 - limits.SELDOM) * len(judged):
        return None
    ending = wrong[0]
    message = (
        f"the episode was truncated after {ending.length} steps. "
        f"After a full reset, that always takes {lengths[ending.row]}"
    )
    return run.divergence(ending.tick, ending.row, message)


@shared
def time_limits(lab: Lab, steps: int) -> dict[int, int]:
    """The limit of each row that has one, seen over many full resets."""

    def drive(session: Session) -> None:
        for episode in range(min(12, max(1, lab.allowance.max_steps // steps))):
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
    enough = sum(map(len, lengths.values())) >= limits.ENOUGH
    return {row: seen[0] for row, seen in lengths.items()} if steady and enough else {}


def jumped_to_a_start(lab: Lab, before: Point, after: Point) -> bool:
    """Whether more than the clock went back to its start. A phase or an hour wraps by itself."""
    box, counter = region(lab), clock(lab)
    rewound = before.copy()
    if counter and counter.place < len(rewound):
        rewound[counter.place] = counter.start
    return box.holds(after) and not box.holds(rewound)


def ages(lab: Lab, run: Recording, places: NDArray[np.int_]) -> NDArray[np.int_]:
    """For each call and row, the steps since the last start that a flag announced."""
    began = np.zeros((len(run.frames) + 1, len(run.rows)), int)
    for ending in run.endings(lab.traits.autoreset):
        began[ending.following + 1 :, ending.row] = ending.following
    return np.asarray(places[:, 0] - began[places[:, 0], places[:, 1]])


def borrowed_limit(lab: Lab, from_others: bool) -> Divergence | None:
    """Episodes are truncated at many lengths, and always as long after something else.

    That is the row's last truncation, if its count of steps outlives a termination; or,
    `from_others`, any row's last restart.
    """
    run = runs.with_limit(lab)
    ends, counts, lived = runs.endings(lab, run), {}, Counter[int]()
    for e in ends:
        lived[e.row] += e.length
        if run.at(e.tick, e.row).truncated:
            latest = max([0, *(other.following for other in ends if other.tick < e.tick)])
            counts[e], lived[e.row] = e.tick - latest if from_others else lived[e.row], 0
    odd = [ending for ending, count in counts.items() if ending.length != count]
    # Rows whose counts were cleared together reach the limit together.
    together = all(len(run.frames[e.tick].ended) == len(run.rows) for e in counts if from_others)
    telling = together and len(odd) > 1 and len({ending.length for ending in counts}) > 1
    if len(counts) >= limits.FEW and telling and len(set(counts.values())) == 1:
        since = "the last restart of any row" if from_others else "its last truncation or reset"
        message = (
            f"the episode was truncated after {odd[0].length} steps, and {counts[odd[0]]} after "
            f"{since}, as all {len(counts)} truncated ones were"
        )
        return run.divergence(odd[0].tick, odd[0].row, message)
    return None
