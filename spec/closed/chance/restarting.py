"""What one row's restart does to another's hidden state, where it also changes that row's luck.

Two runs give a row the same past. Then another row restarts in one of them alone. If only luck
parts them, each number of the row's next step is as likely to be the larger in one as in the other.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.chance.numbers import at_least, unlikely
from vecspec.spec.closed.dialect.repeating import own_channels, tolerance
from vecspec.spec.closed.differences import RESULTS, differences
from vecspec.spec.closed.lab import Lab, Session
from vecspec.spec.closed.recording import Point, Recording, entries
from vecspec.spec.closed.relation import NOISY, require
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Divergence

_PAIRS, _MISSES, _ROUNDS = 34, 1, 12
"""The pairs of runs that are compared, how many may point the other way, and the most instances
of each kind. An instance plays `ENOUGH` seeds."""


class Pair(NamedTuple):
    disturbed: Recording
    excess: Point
    """Row 0's last observation and reward in that run, less those in the other."""


def restart_disturbs(lab: Lab) -> Divergence | None:
    """A sign test, which stops as soon as no number can fail it."""
    allowed, main = tolerance(lab), runs.main(lab)
    lengths = [e.length for e in runs.endings(lab, main) if e.kind != "truncated"]
    early = len(set(lengths)) > 1 and min(lengths) < lab.allowance.least_steps / 2
    require(early and own_channels(lab) == RESULTS and len(lab.rows) > lab.outline.team, NOISY)
    pairs: list[Pair] = []
    for pair in itertools.islice(_pairs(lab), _PAIRS):
        pairs.append(pair)
        excess = np.array([one.excess for one in pairs])
        counts = np.array([(excess > allowed).sum(axis=0), (excess < -allowed).sum(axis=0)])
        if counts.max() < len(pairs) - _MISSES:
            return None
    require(pairs, NOISY)
    lower, number = map(int, np.unravel_index(counts.argmax(), counts.shape))
    require(unlikely(at_least(int(counts.max()), len(pairs), 1 / 2), counts.size), NOISY)
    run = pairs[0].disturbed
    name = entries(run.at(0, 0).observation, [number]) or "the reward"
    message = (
        f"another row has just restarted, and {name} is {'lower' if lower else 'higher'} than in a "
        f"run where none has, as under {counts.max()} of {len(pairs)} seeds"
    )
    return run.divergence(len(run.frames) - 1, 0, message)


def _pairs(lab: Lab) -> Iterator[Pair]:
    team, shape = lab.team_of(0), runs.main(lab).at(0, 0).point.shape
    for first in range(0, _ROUNDS * limits.ENOUGH, limits.ENOUGH):
        seeds = range(lab.seed + first, lab.seed + first + limits.ENOUGH)
        found = False
        hasty = _episodes(lab, seeds)
        wary = _episodes(lab, seeds, [len(run.frames) - 1 for run in hasty])
        for ours, theirs in zip(hasty, wary, strict=True):
            last, ends = len(ours.frames) - 1, ours.endings(lab.traits.autoreset)
            if len(theirs.frames) <= last or not ends or ends[0].following != last - 1:
                continue
            # What happens at the last step must not decide whether a pair counts.
            live = not any(e.row in team and e.tick < last for e in ends)
            live &= not any(frame.ended for frame in theirs.frames[:last])
            same = not differences(ours, theirs, tolerance(lab), team, stop=ends[0].tick)
            seen = [run.at(last, 0) for run in (ours, theirs)]
            if live and same and all(one.point.shape == shape for one in seen):
                a, b = (np.append(s.point, 0 if s.reward is None else s.reward.sum()) for s in seen)
                found = True
                yield Pair(ours, a - b)
        if not (found or first):
            return


def _episodes(lab: Lab, seeds: range, lengths: Sequence[int] = ()) -> list[Recording]:
    """Row 0 always gets the same actions. The others hold one down, up to a step after a restart.

    With `lengths`, the others take row 0's actions for so many steps, and so seldom end before it.
    """
    team, after = lab.team_of(0), 1 + (lab.traits.autoreset is Autoreset.NEXT_STEP)

    def step(seed: int, tick: int) -> Act:
        own = lab.actions.pick(0, tick)
        held = (own if lengths or r in team else lab.actions.pick(r, 1, seed) for r in lab.rows)
        return Act(tuple(held))

    def drive(session: Session) -> None:
        for seed, length in itertools.zip_longest(seeds, lengths):
            session.do(Reset(seed))
            tick, stop = 0, length or lab.allowance.least_steps // 2
            while tick < stop:
                tick += 1
                if session.do(step(seed, tick)).ended:
                    stop = min(stop, tick + after)

    run = lab.complete(lab.record(("restarts under noise", seeds, lengths), drive))
    starts = [tick for tick, frame in enumerate(run.frames) if isinstance(frame.call, Reset)]
    spans = itertools.pairwise([*starts, len(run.frames)])
    return [Recording(run.num_envs, run.frames[start:stop]) for start, stop in spans]
