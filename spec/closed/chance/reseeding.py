"""Streams that are shared, rewound or replaced, as the beginnings of episodes show them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from vecspec.spec.blame import Channel
from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.dialect.repeating import (
    Twins,
    compare,
    own_channels,
    repeatability,
    tolerance,
)
from vecspec.spec.closed.dialect.starts import (
    Sample,
    chance_of_match,
    first_points,
    key_of,
    samples,
    starts_are_rich,
    starts_run,
)
from vecspec.spec.closed.differences import equal
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.recording import Recording
from vecspec.spec.closed.relation import require
from vecspec.spec.program import Reset
from vecspec.spec.verdicts import Divergence, NotExercised


def match_chance(lab: Lab, firsts: bool = False) -> float:
    """How often two independent beginnings of an episode are equal, in the least varied row."""
    if starts_are_rich(lab):
        return limits.RARE_MATCH
    keys = (sample.firsts if firsts else sample.keys for sample in samples(lab))
    return max(map(chance_of_match, zip(*keys, strict=True)))


def twin_rows(lab: Lab, run: Recording, taken: Sequence[Sample], after: str) -> Divergence | None:
    """Two rows that begin every one of these episodes alike, more often than chance allows."""
    pairs = [(a, b) for a, b in itertools.combinations(run.rows, 2) if b not in lab.team_of(a)]
    require(pairs, "there is only one row")
    if match_chance(lab) ** len(taken) * len(pairs) > limits.UNLIKELY:
        raise NotExercised("its episodes begin too much alike to tell one stream from another")
    by_firsts = match_chance(lab, firsts=True) ** len(taken) * len(pairs) <= limits.UNLIKELY
    columns = list(zip(*(s.firsts if by_firsts else s.keys for s in taken), strict=True))
    for first, second in pairs:
        if columns[first] == columns[second]:
            message = (
                f"rows {first} and {second} follow one stream: given the same actions, they began "
                f"all {len(taken)} episodes alike {after}"
            )
            return run.divergence(taken[0].tick, second, message)
    return None


@shared
def unseeded_resets(lab: Lab) -> Divergence | None:
    """An unseeded reset must neither rewind the stream nor replace it."""
    taken, run = samples(lab), starts_run(lab)
    for row in run.rows:
        seeded = [sample.keys[row] for sample in taken if sample.seed is not None]
        pairs = [(a, b) for a, b in itertools.pairwise(taken) if b.seed is None]
        repeats = [b for a, b in pairs if a.keys[row] == b.keys[row]]
        chance = chance_of_match(seeded) if len(seeded) > 1 else 1.0
        if len(repeats) >= len(pairs) - len(seeded) and chance ** len(repeats) < limits.UNLIKELY:
            message = "a reset without a seed began the last episode again, as it does every time"
            return run.divergence(repeats[0].tick, row, message)
        follow = [b for a, b in pairs if a.seed is not None]
        if (
            len({b.keys[row] for b in follow}) == 1
            and chance ** (len(follow) - 1) < limits.UNLIKELY
        ):
            message = "a reset without a seed begins the same episode, whatever the seed before it"
            return run.divergence(follow[1].tick, row, message)
        if divergence := _follows_neighbour(run, row, pairs, chance):
            return divergence
    tolerance(lab)
    script = [Reset(lab.seed), Reset(), *lab.steps(2), Reset(), Reset(), *lab.steps(1)]
    first, second = lab.play(script), lab.play(script, tag="twin")
    for diff in compare(lab, first, second)[:1]:
        if isinstance(second.frames[diff.tick].call, Reset) or not _steps_part(lab):
            message = f"two instances got the same seed, and after a reset without one {diff}"
            return second.divergence(diff.tick, diff.row, message)
    return None


def _follows_neighbour(
    run: Recording, row: int, pairs: list[tuple[Sample, Sample]], chance: float
) -> Divergence | None:
    """A seed that goes up by one with each episode puts a row on the next row's last stream."""
    if row + 1 not in run.rows:
        return None
    apart = [(a, b) for a, b in pairs if a.keys[row] != a.keys[row + 1]]
    # Samples under neighbouring seeds overlap, so each beginning counts once.
    count = len({b.keys[row] for _, b in apart})
    if chance**count < limits.UNLIKELY and all(b.keys[row] == a.keys[row + 1] for a, b in apart):
        message = f"a reset without a seed always begins the episode that row {row + 1} just played"
        return run.divergence(apart[0][1].tick, row, message)
    return None


def _steps_part(lab: Lab) -> bool:
    """Whether rare noise, and not the reset, may be what parted two runs."""
    script = [Reset(lab.seed), *lab.steps(2)]
    first, *others = (lab.play(script, tag=f"twin {number}") for number in range(3))
    return any(compare(lab, first, other) for other in others)


@shared
def automatic_resets(lab: Lab) -> Divergence | None:
    """Episodes that begin by themselves must be as varied as those of explicit resets."""
    if (found := repeatability(lab)).twins is Twins.RESTART:
        return found.divergence
    if Channel.OBSERVATION not in own_channels(lab):
        raise NotExercised("running statistics change the observations")
    run, chance = runs.main(lab), match_chance(lab, firsts=True)
    places = [(0, row) for row in run.rows]
    places += [(ending.following, ending.row) for ending in runs.endings(lab, run, followed=1)]
    keys = {
        place: key_of(run.at(*place)._replace(reward=None, terminated=False, truncated=False))
        for place in places
    }
    for row in run.rows:
        own = [place for place in places if place[1] == row]
        same = len({keys[place] for place in own[1:]}) == 1
        matches = len(own) - 1 - (keys[own[0]] != keys[own[-1]])
        if same and chance**matches <= limits.UNLIKELY:
            return run.divergence(*own[-1], "every autoreset of this row begins the same episode")
    if starts_are_rich(lab) and len(set(map(keys.get, places[: len(run.rows)]))) == len(run.rows):
        repeated = _repeats_others(lab, run, places[: len(samples(lab))], keys)
        return repeated or _one_draw_for_all(lab, run, places[len(run.rows) :])
    return None


def _one_draw_for_all(lab: Lab, run: Recording, places: list[tuple[int, int]]) -> Divergence | None:
    """Rows that restart together share a number, which no two rows of an explicit reset do."""
    frames = [starts_run(lab).frames[sample.tick] for sample in samples(lab)]
    together = [(a, b) for a, b in itertools.pairwise(places) if a[0] == b[0]]
    pairs = [(run.at(*a).point, run.at(*b).point) for a, b in together]
    explicit = [(a.point, b.point) for f in frames for a, b in itertools.combinations(f.rows, 2)]
    shapes = {point.shape for pair in (*pairs, *explicit) for point in pair}
    if len(pairs) < limits.FEW or len(explicit) < 2 * limits.MANY or len(shapes) > 1:
        return None
    ever = np.any([a == b for a, b in explicit], axis=0)
    for number in np.flatnonzero(np.all([a == b for a, b in pairs], axis=0) & ~ever):
        if len({a[number] for a, _ in pairs}) > 1:  # else it is a constant, and no draw
            (_, first), place = together[0]
            message = (
                f"number {number} of its first observation is that of row {first}, as it is "
                "whenever rows restart together, and never after an explicit reset"
            )
            return run.divergence(*place, message)
    return None


def _repeats_others(
    lab: Lab, run: Recording, places: list[tuple[int, int]], keys: dict[tuple[int, int], int]
) -> Divergence | None:
    """Among as many starts as were sampled without a repeat, many repeats are no chance."""
    known: dict[int, tuple[int, int]] = {}
    repeats = [(p, known[keys[p]]) for p in places if known.setdefault(keys[p], p) != p]
    if len(repeats) < max(limits.FEW, len(places) * limits.SELDOM):
        return None
    place, (tick, row) = repeats[0]
    return run.divergence(
        *place, f"the autoreset began the episode that row {row} began at call {tick + 1}"
    )


@shared
def starts_stand_still(lab: Lab) -> Divergence | None:
    """Rows that begin unlike each other, and each as before: under any seed, or by itself."""
    run = starts_run(lab)
    points = first_points(run)
    rows = points[0]
    # Rows that are given their places or sizes get round numbers, or evenly spaced ones.
    even = np.isclose(np.diff(rows, 2, axis=0), 0, atol=lab.tolerance).all(axis=0)
    drawn = ~np.isclose(rows, np.round(rows, 3), 0, 1e-7)
    if (points == rows).all():
        require((drawn.any(axis=0) & ~even).any(), "its episodes all begin alike")
        message = f"the rows begin differently, and each began all {len(points)} episodes alike"
        return run.divergence(samples(lab)[1].tick, 0, message)
    return replays_a_start(lab) if lab.traits.restarts else None


def replays_a_start(lab: Lab) -> Divergence | None:
    """Autoresets go back to what the last explicit reset drew, where a seed would draw another."""
    main = runs.main(lab)
    ends = runs.endings(lab, main, followed=1)
    alike = all(equal(main.at(0, e.row).point, main.at(e.following, e.row).point) for e in ends)
    telling = match_chance(lab, firsts=True) ** len(ends) < limits.UNLIKELY
    require(
        telling or not alike, "too few episodes began by themselves to tell a repeat from chance"
    )
    if not alike:
        return None
    run = lab.play([main.script[0], Reset(), *main.script[1:]])
    ends = runs.endings(lab, run, followed=1)
    if all(equal(run.at(1, e.row).point, run.at(e.following, e.row).point) for e in ends):
        message = "every autoreset begins the episode that the row's last explicit reset began"
        return run.divergence(ends[0].following, ends[0].row, message)
    return None
