"""Streams that are shared, rewound or replaced, as the beginnings of episodes show them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from vecspec.spec.closed import runs
from vecspec.spec.closed.gaps import Part
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.recording import Breach, Recording
from vecspec.spec.closed.repeating import (
    Twins,
    compare,
    own_parts,
    repeatability,
    tolerance,
)
from vecspec.spec.closed.starts import (
    UNLIKELY,
    Sample,
    chance_of_match,
    key_of,
    samples,
    starts_are_rich,
    starts_run,
)
from vecspec.spec.finding import NotExercised
from vecspec.spec.program import Reset

_RICH = 1e-3
"""The chance that two starts match, where none of the samples do."""


def match_chance(lab: Lab, firsts: bool = False) -> float:
    """How often two independent beginnings of an episode are equal, in the least varied row."""
    if starts_are_rich(lab):
        return _RICH
    keys = (sample.firsts if firsts else sample.keys for sample in samples(lab))
    return max(map(chance_of_match, zip(*keys, strict=True)))


def twin_rows(lab: Lab, run: Recording, taken: Sequence[Sample], after: str) -> Breach | None:
    """Two rows that begin every one of these episodes alike, more often than chance allows."""
    pairs = [(a, b) for a, b in itertools.combinations(run.rows, 2) if b not in lab.team_of(a)]
    if not pairs:
        raise NotExercised("there is only one row")
    if match_chance(lab) ** len(taken) * len(pairs) > UNLIKELY:
        raise NotExercised("its episodes begin too much alike to tell one stream from another")
    by_firsts = match_chance(lab, firsts=True) ** len(taken) * len(pairs) <= UNLIKELY
    columns = list(zip(*(s.firsts if by_firsts else s.keys for s in taken), strict=True))
    for first, second in pairs:
        if columns[first] == columns[second]:
            message = (
                f"rows {first} and {second} follow one stream: given the same actions, they began "
                f"all {len(taken)} episodes alike {after}"
            )
            return run.breach(taken[0].tick, second, message)
    return None


@shared
def unseeded_resets(lab: Lab) -> Breach | None:
    """An unseeded reset must neither rewind the stream nor replace it."""
    taken, run = samples(lab), starts_run(lab)
    for row in run.rows:
        seeded = [sample.keys[row] for sample in taken if sample.seed is not None]
        pairs = [(a, b) for a, b in itertools.pairwise(taken) if b.seed is None]
        repeats = [b for a, b in pairs if a.keys[row] == b.keys[row]]
        chance = chance_of_match(seeded) if len(seeded) > 1 else 1.0
        if len(repeats) >= len(pairs) - len(seeded) and chance ** len(repeats) < UNLIKELY:
            message = "a reset without a seed began the last episode again, as it does every time"
            return run.breach(repeats[0].tick, row, message)
        follow = [b for a, b in pairs if a.seed is not None]
        if len({b.keys[row] for b in follow}) == 1 and chance ** (len(follow) - 1) < UNLIKELY:
            message = "a reset without a seed begins the same episode, whatever the seed before it"
            return run.breach(follow[1].tick, row, message)
    tolerance(lab)
    script = [Reset(lab.seed), Reset(), *lab.steps(2), Reset(), Reset(), *lab.steps(1)]
    first, second = lab.play(script), lab.play(script, tag="twin")
    for gap in compare(lab, first, second)[:1]:
        if isinstance(second.frames[gap.tick].call, Reset) or not _steps_part(lab):
            message = f"two instances got the same seed, and after a reset without one {gap}"
            return second.breach(gap.tick, gap.row, message)
    return None


def _steps_part(lab: Lab) -> bool:
    """Whether rare noise, and not the reset, may be what parted two runs."""
    script = [Reset(lab.seed), *lab.steps(2)]
    first, *others = (lab.play(script, tag=f"twin {number}") for number in range(3))
    return any(compare(lab, first, other) for other in others)


@shared
def autoresets(lab: Lab) -> Breach | None:
    """Episodes that begin by themselves must be as varied as those of explicit resets."""
    if (found := repeatability(lab)).twins is Twins.RESTART:
        return found.breach
    if Part.OBSERVATION not in own_parts(lab):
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
        if same and chance**matches <= UNLIKELY:
            return run.breach(*own[-1], "every autoreset of this row begins the same episode")
    if starts_are_rich(lab) and len(set(map(keys.get, places[: len(run.rows)]))) == len(run.rows):
        return _repeats_others(lab, run, places[: len(samples(lab))], keys)
    return None


def _repeats_others(
    lab: Lab, run: Recording, places: list[tuple[int, int]], keys: dict[tuple[int, int], int]
) -> Breach | None:
    """Among as many starts as were sampled without a repeat, many repeats are no chance."""
    known: dict[int, tuple[int, int]] = {}
    repeats = [(p, known[keys[p]]) for p in places if known.setdefault(keys[p], p) != p]
    if len(repeats) < max(3, len(places) / 5):
        return None
    place, (tick, row) = repeats[0]
    return run.breach(
        *place, f"the autoreset began the episode that row {row} began at call {tick + 1}"
    )
