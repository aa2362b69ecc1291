"""Relations that hold under noise: two runs that take other actions and make the same draws.

Other actions do not move a generator, unless an episode ends at another call or the actions decide
what is drawn. Each accusation first shows that neither has happened.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vecspec.spec.blame import Channel
from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.actions import Act, Script
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import (
    Twins,
    accuse,
    compare,
    own_channels,
    repeatability,
    tolerance,
)
from vecspec.spec.closed.dialect.starts import Region, same_draws, start_region
from vecspec.spec.closed.differences import distance, row_difference
from vecspec.spec.closed.exact import neighbours
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.recording import Episode, Point, Recording, Seen, shown
from vecspec.spec.closed.relation import NOISY, Fault, Faults, require
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.values import difference
from vecspec.spec.verdicts import Divergence, NotExercised

_LAGS = (0, 2)
"""The last action shows at once. An earlier one shows only in what the row's state has kept."""


class Echo(NamedTuple):
    """An ending of the main run, in a replay with another action `lag` steps before it."""

    ending: Episode
    lag: int
    paid_otherwise: tuple[bool, bool]
    """At the step before the ending one, and at that one."""
    ended_otherwise: bool
    """The final observation has changed."""


def _timed(lab: Lab) -> list[Episode]:
    """The episodes that a time limit has ended. Where no flag says so, the longest."""
    ends = runs.endings(lab)
    if any("truncated" in ending.kind for ending in ends):
        return [ending for ending in ends if ending.kind == "truncated"]
    longest = max(ending.length for ending in ends)
    return [ending for ending in ends if ending.length == longest]


@shared
def echoes(lab: Lab) -> tuple[list[Echo], Faults]:
    """The endings that were replayed, and what their last actions did to the next episodes."""
    tolerance(lab)
    main, script = runs.main(lab), runs.opening(lab, far=True)
    ends = runs.endings(lab, main, followed=1)
    script = script if ends[0].following < len(script) else main.script[: ends[0].following + 8]
    heard, found, timed = list[Echo](), Faults(), _timed(lab)
    for lag, cut in itertools.product(_LAGS, (True, False)):
        left = [e for e in ends if e.length > lag + 1 and e.following < len(script)]
        left, wanted = (
            [e for e in left if (e in timed) == cut],
            len(heard) + limits.ENOUGH,
        )
        # Another action may move a termination. A replay tells nothing beyond that.
        for _ in range(1 + lab.allowance.trials // (1 if cut else 2)):
            if left and not found and len(heard) < wanted:
                until, more, found = _replay(lab, script, left, lag)
                heard, left = heard + more, [e for e in left if e.tick - lag > until]
    return heard, found


def _replay(
    lab: Lab, script: Script, ends: list[Episode], lag: int
) -> tuple[int, list[Echo], Faults]:
    main, waits = runs.main(lab), lab.traits.autoreset is Autoreset.NEXT_STEP
    for ending in ends:
        script = runs.with_other_action(lab, script, ending.tick - lag, ending.row)
    other = lab.play(script)
    parted = neighbours.endings_part(main, other, ()) or len(other.frames)
    old = {(tick, e.row) for e in ends for tick in range(e.tick - lag, e.tick + 1)}

    def pairs(row: int) -> Iterator[tuple[int, Seen, Seen]]:
        """A row's results outside the last steps. The ending one may show the next start."""
        for tick in range(ends[0].tick - lag, min(parted + 1, len(other.frames))):
            ours, theirs = main.at(tick, row), other.at(tick, row)
            if (tick, row) not in old:
                yield tick, ours, theirs
            elif ours.ended and theirs.ended and not waits:
                yield tick, Seen(*ours[:2]), Seen(*theirs[:2])

    each = (row_difference(pairs(r), r, tolerance(lab), own_channels(lab)) for r in lab.rows)
    diffs = sorted(filter(None, each))
    until = min([parted, *(diff.tick for diff in diffs)])
    heard = [
        _echo(lab, other, e, lag) for e in ends if e.tick < until and _took(main, other, e, lag)
    ]
    causes = [e for e in ends if diffs and e.row == diffs[0].row and e.following <= diffs[0].tick]
    sound = causes and causes[-1].tick < parted
    return until, heard, _leak(lab, causes[-1], lag, diffs[0].tick) if sound else []


def _took(main: Recording, other: Recording, ending: Episode, lag: int) -> bool:
    """Whether the row did get another action: there may be only one that is legal."""
    ours, theirs = (run.frames[ending.tick - lag].call for run in (main, other))
    assert isinstance(ours, Act) and isinstance(theirs, Act)
    return difference(ours.rows[ending.row], theirs.rows[ending.row]) is not None


def _echo(lab: Lab, other: Recording, ending: Episode, lag: int) -> Echo:
    main, tick, row = runs.main(lab), ending.tick, ending.row
    before, at = (
        _differ(lab, main.at(t, row).reward, other.at(t, row).reward) for t in (tick - 1, tick)
    )
    finals = (run.at(tick, row).last_point for run in (main, other))
    return Echo(ending, lag, (before, at), _differ(lab, *finals))


def _differ(lab: Lab, ours: Point | None, theirs: Point | None) -> bool:
    allowed = 0.0 if repeatability(lab).twins is Twins.EQUAL else tolerance(lab)
    return ours is not None and theirs is not None and distance(ours, theirs) > allowed


def _leak(lab: Lab, ending: Episode, lag: int, until: int) -> Faults:
    """What a replay shows that changes this one ending alone."""
    main, start, row = runs.main(lab), ending.following, ending.row
    script = main.script[: max(until, start + 1) + 1]
    other = lab.play(runs.with_other_action(lab, script, ending.tick - lag, row))
    first = compare(lab, main, other, [row], start, start + 1, channels=[Channel.OBSERVATION])
    later = compare(lab, main, other, [row], start + 1)
    if not (first or later) or (neighbours.endings_part(main, other, ()) or start + 1) <= start:
        return []
    if not _same_luck(lab, other, ending):
        return []
    context = f"with another action at call {ending.tick - lag + 1}, in the episode before"
    found = {Fault.START: first, Fault.LEAK: later}
    accused = ((fault, accuse(lab, main, other, diffs, context)) for fault, diffs in found.items())
    return [(fault, "", divergence) for fault, divergence in accused if divergence]


def _same_luck(lab: Lab, other: Recording, ending: Episode) -> bool:
    """An explicit reset after the autoreset makes the two runs equal, unless luck has parted them.

    Where there is no reset, the new episode must share a number that each row draws for itself.
    """
    main, start, row = runs.main(lab), ending.following, ending.row
    steps = other.script[start + 1 :]
    others = [number for number in lab.rows if number not in lab.team_of(row)]
    try:
        # A sampler that rejects some draws can bring two streams that had parted together again.
        if not streams.per_row(lab) and compare(lab, main, other, others, stop=start + 1):
            return False
        pair = (lab.play([*run.script[: start + 1], Reset(), *steps]) for run in (main, other))
        watched = [row] if streams.per_row(lab) else None
        return not compare(lab, next(pair), next(pair), watched, start + 1)
    except NotExercised:
        ours, theirs = main.at(start, row).point, other.at(start, row).point
        firsts = [seen.point for seen in main.frames[0].rows]
        if len({point.shape for point in (ours, theirs, *firsts)}) > 1:
            return False
        drawn = ~Region.around(np.array(firsts)).fixed & (ours != np.round(ours, 3))
        return bool((ours == theirs)[drawn].any()) and not compare(lab, main, other, others)


@shared
def actions_show(lab: Lab, lag: int, channel: Channel) -> bool:
    """Whether, in a live row, another action always changes this channel `lag` steps later."""
    main, tried = runs.main(lab), 0
    for tick in (1, 2):
        script = main.script[: tick + lag + 1]
        for row in lab.rows if tick + lag < len(main.frames) else ():
            script = runs.with_other_action(lab, script, tick, row)
        other = lab.play(script)
        for row in lab.rows if tick + lag < len(other.frames) else ():
            if not any(row in f.ended for f in (*other.frames, *main.frames[: len(script)])):
                seen = (run.at(tick + lag, row) for run in (main, other))
                if not _differ(
                    lab, *(s.reward if channel is Channel.REWARD else s.point for s in seen)
                ):
                    return False
                tried += 1
    return tried >= limits.FEW


def _at_the_limit(lab: Lab, lag: int) -> list[Echo]:
    """A terminal state may pay and show anything. A truncated one is like any other."""
    return [echo for echo in echoes(lab)[0] if echo.lag == lag and echo.ending.kind == "truncated"]


def reward_of_the_restart(lab: Lab) -> Divergence | None:
    """The reward of an ending step ignores an action that every other step's reward heeds.

    A terminal state may pay a constant, or by the time that it took, so those do not count.
    """
    main = runs.main(lab)
    for lag in _LAGS:
        tried = [e for e in echoes(lab)[0] if e.lag == lag and (e.paid_otherwise[0] or not lag)]
        heard = [echo for echo in tried if echo in _at_the_limit(lab, lag)]
        paid = {
            (e.ending.length, shown(main.at(e.ending.tick, e.ending.row).reward)) for e in tried
        }
        if len(heard) < limits.FEW and len(paid) > len(dict(paid)):
            heard = tried
        deaf = len(heard) >= limits.FEW and not any(echo.paid_otherwise[1] for echo in heard)
        if deaf and actions_show(lab, lag, Channel.REWARD):
            tick, row = heard[0].ending.tick, heard[0].ending.row
            message = (
                f"the reward ignores the action of call {tick - lag + 1}, as at all {len(heard)} "
                "endings that were tried, and no other step's does. It seems to be computed after "
                "the restart"
            )
            return main.divergence(tick, row, message)
    return None


def final_of_another_step(lab: Lab) -> Divergence | None:
    """A final observation that ignores the last action, and is a start or heeds earlier ones."""
    main, (last, earlier) = runs.main(lab), (_at_the_limit(lab, lag) for lag in _LAGS)
    if len(last) < limits.FEW or any(echo.ended_otherwise for echo in last):
        return None
    points = (main.at(echo.ending.tick, echo.ending.row).last_point for echo in last)
    old = any(echo.ended_otherwise for echo in earlier)
    if (old or all(map(start_region(lab).holds, points))) and actions_show(
        lab, 0, Channel.OBSERVATION
    ):
        what = "the observation from before the last step" if old else "a first one"
        message = f"the final observation ignores the last action, as no other does: it is {what}"
        return main.divergence(last[0].ending.tick, last[0].ending.row, message)
    return None


def after_reset(lab: Lab, reset: Reset) -> Divergence | None:
    """After two short pasts and this reset, the same actions must give the same rows."""
    script, calm = runs.opening(lab), runs.calm(lab)
    require(calm > 1, "an episode ended at its first step")
    kept = [row for row in lab.rows if row not in (reset.rows or lab.rows[lab.outline.team :])]
    chosen = [row for row in lab.rows if row not in kept] or list(lab.rows)
    pasts = script[:calm], runs.varied(lab, script[:calm], tuple(kept) * (chosen != kept))
    first, other = (lab.play([*past, reset, *script[calm:]]) for past in pasts)
    require(not any(f.ended for f in other.frames[:calm]), "other actions ended an episode early")
    if not (diffs := compare(lab, first, other, chosen, start=calm)):
        return None
    ours, theirs = (lab.play([*past, reset, Reset()]).frames[-1].rows for past in pasts)
    watched = [diffs[0].row] if streams.per_row(lab) else [*kept, diffs[0].row]
    alike = any(same_draws(lab, ours[row].point, theirs[row].point) for row in watched)
    drew = streams.is_quiet(lab) or not start_region(lab).fixed.all()
    # A spared row whose luck was another goes on from another state, and draws at other calls.
    spared = [] if streams.per_row(lab) or chosen == kept else kept
    alike &= not compare(lab, first, other, spared, stop=diffs[0].tick)
    require(alike and drew, "other actions made it draw other numbers")
    return accuse(
        lab, first, other, diffs, "compared with a run that took other steps before the reset"
    )


def draws_outlive(lab: Lab) -> Divergence | None:
    """Two rows that are reset in either order swap their draws, and leave the generator alike.

    Where they then end at the same calls, their next episodes must be the same in both runs.
    """
    require(lab.traits.partial_reset and len(lab.rows) > lab.outline.team, NOISY)
    main, mode = runs.main(lab), lab.traits.autoreset
    length = max(ending.length for ending in _timed(lab) or runs.endings(lab))
    require(runs.is_short(lab, main) and length < lab.allowance.least_steps, NOISY)
    swapped = [lab.team_of(0), lab.team_of(lab.rows[-1])]
    for variant in range(lab.allowance.trials):
        steps = lab.steps(length + limits.FEW + 1, variant)
        first, other = (
            lab.play([main.script[0], *(Reset(rows=rows) for rows in order), *steps])
            for order in (swapped, swapped[::-1])
        )
        parted = neighbours.endings_part(first, other, ()) or len(other.frames)
        ends = [e for e in first.endings(mode) if e.row in sum(swapped, ())]
        for ending in (e for e in ends if e.following + 1 < parted):
            start, row = ending.following, ending.row
            if not (diffs := compare(lab, first, other, [row], start + 1, parted)):
                return None
            # The state may decide what is drawn. That would show in other rows, or after a reset.
            stop, rest = diffs[0].tick + 1, set(lab.rows).difference(*swapped)
            pair = [lab.play([*run.script[:stop], Reset(), *steps]) for run in (first, other)]
            require(not compare(lab, pair[0], pair[1], start=stop), NOISY)
            require(not compare(lab, first, other, rest, stop=stop), NOISY)
            context = "compared with a run in which the episode before was given another start"
            return accuse(lab, first, other, diffs, context)
    raise NotExercised(NOISY)
