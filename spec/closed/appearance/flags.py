"""Whether the flags say how an episode ended, and that it did."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.appearance import landmarks, steadiness
from vecspec.spec.closed.appearance.landmarks import Steps
from vecspec.spec.closed.chance import reseeding
from vecspec.spec.closed.dialect.starts import Region, first_points, starts_run
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Episode, Point, Recording
from vecspec.spec.closed.relation import ALIKE, if_possible, require
from vecspec.spec.verdicts import Divergence


def shows_time(lab: Lab) -> bool:
    """Whether some sum of the observation's numbers is the step count, as on a board that fills."""
    steps = landmarks.ordinary_steps(lab)
    ages = landmarks.ages(lab, runs.main(lab), steps.places)
    points = np.column_stack([np.nan_to_num(steps.after, posinf=0, neginf=0), np.ones(len(ages))])
    weights, _, rank, _ = np.linalg.lstsq(points, ages)
    return len(ages) > 2 * rank and bool(np.abs(points @ weights - ages).max() < limits.MARGIN)


def limit_terminates(lab: Lab) -> Divergence | None:
    """All episodes that reach one length are terminated there: no chance, or a declared limit."""
    run = runs.with_limit(lab)
    ends = runs.endings(lab, run)
    limit = max(ending.length for ending in ends)
    longest = [ending for ending in ends if ending.length == limit]
    cut = [ending for ending in ends if "truncated" in ending.kind]
    whole = [ending for ending in longest if ending not in cut]
    # Where the flags are swapped, a fall at the very limit is truncated as all others are.
    swapped = len({e.length for e in cut}) > limits.FEW and len(whole) > len(longest) / 2
    if whole != longest and not swapped:
        return None
    lasts = {ending.row: ending.following for ending in ends}
    outlasted = any(len(run.frames) - 1 - lasts.get(row, 0) > limit for row in run.rows)
    require(len(longest) >= limits.FEW and not outlasted, "no episode reached a time limit")
    near = [ending.length for ending in ends if ending.length >= limit - limits.FEW]
    lived = sum(min(length, limit - 1) - max(0, limit - limits.FEW - 1) for length in near)
    hazard = (len(near) - len(longest) + 1) / (lived + 2)
    piled = (
        len({e.length for e in ends}) > limits.FEW and hazard ** len(longest) < limits.COINCIDENCE
    )
    # Isaac Lab's limit strikes a step early, and some libraries' a step late.
    declared = abs((runs.declared_limit(lab) or -1) - limit) <= 1
    require(piled or declared, f"episodes last up to {limit} steps, which may be the task")
    in_the_task = shows_time(lab) and if_possible(landmarks.clock, lab) is None
    require(declared or not in_the_task, f"its state says when the {limit} steps are over")
    why = "at the limit that it declares" if declared else "and none lasts longer"
    some = "all" if whole == longest else f"{len(whole)} of the"
    message = f"{some} {len(longest)} episodes that reached {limit} steps were terminated, {why}"
    message += ". Shorter ones were truncated, so the flags seem to be swapped" * swapped
    return run.divergence(whole[0].tick, whole[0].row, message)


def limit_is_another(lab: Lab, limit: int) -> Divergence | None:
    """An episode outlasts the declared limit, or all are cut off at half of it or less."""
    run = runs.with_limit(lab)
    ends, last = run.endings(lab.traits.autoreset), len(run.frames) - 1
    lasts = {ending.row: ending.following for ending in ends}
    spans = [(ending.began, ending.tick, ending.row) for ending in ends]
    spans += [(lasts.get(row, 0), last, row) for row in run.rows]
    declares = f"it declares a time limit of {limit} steps"
    for began, tick, row in sorted(spans):
        if tick - began > limit + 1:
            message = f"{declares}, and this episode has gone on for {limit + 2} with no flag"
            return run.divergence(began + limit + 2, row, message)
    length = max(ending.length for ending in runs.endings(lab, run))
    cut = [ending for ending in ends if "truncated" in ending.kind]
    steady = len(cut) >= limits.FEW and all(ending.length == length for ending in cut)
    if steady and length <= (limit + 1) // 2 and length < limit - 1:
        message = (
            f"{declares}, and all {len(cut)} truncated episodes lasted {length}. "
            "The count seems to go up more than once in a step"
        )
        return run.divergence(cut[0].tick, cut[0].row, message)
    require(length >= limit - 1, f"no episode came near the limit of {limit} steps")
    return None


def one_flag_twice(lab: Lab) -> Divergence | None:
    run = runs.main(lab)
    ends = runs.endings(lab, run)
    if any(ending.kind != "terminated and truncated" for ending in ends):
        return None
    lengths = {ending.length for ending in ends}
    timed = len(lengths) == 1 and (1 in lengths or shows_time(lab))
    require(len(ends) >= limits.FEW and not timed, "its task may end just at the time limit")
    message = f"`terminated` and `truncated` are both set, as at all {len(ends)} endings"
    return run.divergence(ends[0].tick, ends[0].row, message)


def _with_sums(points: Point) -> Point:
    """Starts that scatter a few things over many places differ from later states only in these."""
    return np.column_stack([points, (points != 0).sum(axis=1), np.abs(points).sum(axis=1)])


def unflagged_restart(lab: Lab) -> Divergence | None:
    """Live rows that come back among the starts, in a way that a serve or a respawn does not."""
    landmarks.region(lab)
    run = runs.with_limit(lab)
    steps, ends = landmarks.ordinary_steps_of(lab, run), run.endings(lab.traits.autoreset)
    require(len(steps.after), "no row was live")
    box = Region.around(_with_sums(np.concatenate(first_points(starts_run(lab)))))
    before, after = _with_sums(steps.before), _with_sums(steps.after)
    away, home = box.strays(before), ~box.strays(after).any(axis=1)
    landed = away.any(axis=1) & home
    require((away.any(axis=1) & ~home).any(), ALIKE)
    with np.errstate(all="ignore"):
        change = np.abs(after - before)
        usual = np.quantile(change[~landed], limits.USUALLY, axis=0)
    jumped = landed & (away & (change > limits.JUMP * usual)).any(axis=1)
    exactly = landed & (away & box.fixed & (before != np.round(before, 3))).any(axis=1)
    cut = [ending for ending in ends if run.at(ending.tick, ending.row).truncated]
    if cut:
        found = _limit_follows(run, cut, steps.places[jumped | exactly])
    else:
        found = _like_clockwork(lab, run, steps, np.asarray(landed), np.asarray(home))
    silent = ~np.isin(steps.places[:, 1], [ending.row for ending in ends])
    random = reseeding.match_chance(lab, firsts=True) < limits.SELDOM
    if not found and random and jumped.sum() >= limits.FEW and silent[jumped].all():
        message = (
            f"the row jumped back to a start, one of {jumped.sum()} times, and never set a flag"
        )
        tick, row = steps.places[jumped][0].tolist()
        return run.divergence(tick, row, message)
    lacking = "a live row came back among the starts, which may be the task: use --against"
    drifted = steadiness.are_no_restarts(lab, steps.before[landed], steps.after[landed])
    harmless = (drifted or landed.mean() <= limits.JITTER) and not (jumped | exactly).any()
    require(found or harmless, lacking)
    if not found:
        runs.endings(lab, run)
    return found


def _limit_follows(
    run: Recording, cut: list[Episode], jumps: NDArray[np.int_]
) -> Divergence | None:
    """Episodes are truncated at many lengths, and always as long after a jump or their start."""
    spans = [
        {
            e.length,
            *(e.tick - t for t, row in jumps.tolist() if row == e.row and e.began < t < e.tick),
        }
        for e in cut
    ]
    for limit in set.intersection(*spans) if len({ending.length for ending in cut}) > 1 else ():
        late = [ending for ending in cut if ending.length != limit]
        if len(cut) >= limits.FEW and len(late) > 1:
            message = (
                f"the row restarted with no flag: its time limit of {limit} steps runs from here"
            )
            return run.divergence(late[0].tick - limit, late[0].row, message)
    return None


def _like_clockwork(
    lab: Lab, run: Recording, steps: Steps, landed: NDArray[np.bool_], home: NDArray[np.bool_]
) -> Divergence | None:
    """No episode is truncated, and each that lasts some number of steps is back at a start."""
    ages, box = landmarks.ages(lab, run, steps.places), landmarks.region(lab)
    for period in sorted(set(ages[landed].tolist()) - {1})[: limits.MANY]:
        due = ages % period == 0
        count, chance = (landed & due).sum(), (landed[~due].sum() + 1) / ((~due).sum() + 1)
        # A phase wraps by itself, and always from the same value.
        strayed = np.where(box.strays(steps.before), steps.before, 0)[landed & due]
        regular = (
            home[due].mean() >= limits.USUALLY and len(np.unique(strayed, axis=0)) >= limits.FEW
        )
        if regular and chance**count * limits.MANY < limits.UNLIKELY:
            message = f"the row restarted with no flag, as rows do after every {period} steps"
            tick, row = steps.places[landed & due][0].tolist()
            return run.divergence(tick, row, message)
    return None
