"""Episode statistics, held against the rewards that were returned."""

from __future__ import annotations

from typing import Any

from vecspec.spec.closed import runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Recording, Seen
from vecspec.spec.compare import misreported, reported_statistics
from vecspec.spec.model import RowResult
from vecspec.spec.verdicts import Divergence


def _told(seen: Seen) -> dict[str, Any] | None:
    return reported_statistics(RowResult(None, seen.info, final_info=seen.final_info))


def reports_statistics(lab: Lab) -> bool:
    run = runs.main(lab)
    return any(_told(run.at(ending.tick, ending.row)) for ending in runs.endings(lab, run))


def disagreement(lab: Lab, run: Recording, scaled: bool) -> Divergence | None:
    """`scaled`: the rewards are changed after they are counted, so only lengths are compared."""
    for ending in runs.endings(lab, run):
        tick, row = ending.tick, ending.row
        if (told := _told(run.at(tick, row))) is None:
            return run.divergence(tick, row, "the row ended, but has no info['episode']")
        steps = (f.rows[row] for f in run.frames[tick:0:-1] if isinstance(f.call, Act))
        rewards = (seen.reward for seen, _ in zip(steps, range(ending.length), strict=False))
        earned = sum(float(reward.sum()) for reward in rewards if reward is not None)
        if message := misreported(told, ending.length, None if scaled else earned):
            return run.divergence(tick, row, message)
    return None


def lingering(run: Recording) -> Divergence | None:
    """Statistics that come with an ending must go with it. Some subjects give them always."""
    if len(run.frames) < 2 or run.frames[1].ended or any(map(_told, run.frames[1].rows)):
        return None
    for tick, frame in enumerate(run.frames):
        for row, seen in enumerate(frame.rows):
            if not frame.ended and _told(seen):
                return run.divergence(tick, row, "there is an info['episode'], but no row ended")
    return None


def rewards_are_scaled(lab: Lab) -> bool:
    """A wrapper may scale what an inner one has counted. Then no episode's return agrees."""
    if not lab.traits.wrapper or lab.traits.changes_rewards:
        return bool(lab.traits.changes_rewards)
    run = runs.main(lab)
    opening = Recording(run.num_envs, run.frames[: runs.endings(lab, run)[0].tick + 1])
    return disagreement(lab, opening, scaled=False) is not None
