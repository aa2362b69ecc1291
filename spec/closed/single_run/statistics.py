"""Episode statistics, held against the rewards that were returned."""

from __future__ import annotations

import itertools
from typing import Any

from vecspec.spec.closed import runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Recording
from vecspec.spec.compare import misreported, reported_statistics
from vecspec.spec.model import RowResult
from vecspec.spec.verdicts import Divergence, NotExercised


def _told(run: Recording, tick: int, row: int) -> dict[str, Any] | None:
    info, final_info = run.frames[tick].infos[row]
    return reported_statistics(RowResult(None, info, final_info=final_info))


def reports_statistics(lab: Lab) -> bool:
    run = runs.main(lab)
    return any(_told(run, ending.tick, ending.row) for ending in runs.endings(lab, run))


def disagreement(lab: Lab, run: Recording, scaled: bool) -> Divergence | None:
    """`scaled`: the rewards are changed after they are counted, so only lengths are compared."""
    for ending in runs.endings(lab, run):
        tick, row = ending.tick, ending.row
        if (told := _told(run, tick, row)) is None:
            return run.divergence(tick, row, "the row ended, but has no info['episode']")
        steps = (f.rows[row] for f in run.frames[tick:0:-1] if isinstance(f.call, Act))
        rewards = (seen.reward for seen, _ in zip(steps, range(ending.length), strict=False))
        earned = sum(float(reward.sum()) for reward in rewards if reward is not None)
        if message := misreported(told, ending.length, None if scaled else earned):
            return run.divergence(tick, row, message)
    return None


def lingering(run: Recording) -> Divergence | None:
    """Statistics that come with an ending must go with it."""
    if run.frames[1].ended or any(_told(run, 1, row) for row in run.rows):
        raise NotExercised("it gives statistics at every step")
    for (tick, frame), row in itertools.product(enumerate(run.frames), run.rows):
        if not frame.ended and _told(run, tick, row):
            return run.divergence(tick, row, "there is an info['episode'], but no row ended")
    return None


def rewards_are_scaled(lab: Lab) -> bool:
    """A wrapper may scale what an inner one has counted. Then no episode's return agrees."""
    if not lab.traits.wrapper or lab.traits.changes_rewards:
        return bool(lab.traits.changes_rewards)
    run = runs.main(lab)
    opening = Recording(run.num_envs, run.frames[: runs.endings(lab, run)[0].tick + 1])
    return disagreement(lab, opening, scaled=False) is not None
