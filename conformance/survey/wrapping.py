"""What a subject's declared limit counts, and whether its rewards are vectors."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.survey.tools import learn, try_calls
from vecspec.spec.bench import Profile
from vecspec.spec.clauses.witnesses import LIVE, LONGEST_LIMIT
from vecspec.spec.program import Reset, Step, steps
from vecspec.spec.traits import MOST_REWARDS
from vecspec.spec.values import is_set


def what_the_limit_counts(rig: Rig) -> Profile:
    """A time limit may be wrapped around a repeat of actions, or lie inside it."""
    traits = rig.profile.traits
    limit, times = traits.time_limit, traits.action_repeat
    if not limit or times == 1 or limit > LONGEST_LIMIT or traits.limit_counts_repeats is not None:
        return rig.profile
    run, raised = try_calls(rig, LIVE, [Reset(11), *steps(math.ceil(limit / times))])
    if raised or (seen := run.records[-1].results[0]) is None:
        return rig.profile
    reached = max((state.step for state in run.records[-1].visited[0]), default=0)
    ended = any(map(is_set, (seen.terminated, seen.truncated, seen.done)))
    return learn(rig.profile, limit_counts_repeats=ended and reached == limit)


def with_reward_size(rig: Rig, reward: object) -> Profile:
    """`reward` is what the subject made of a probe's one number.

    A buffer for vectors repeats it in each entry. A column that was broadcast against a row does
    so too, but then the size follows the width.
    """
    profile = rig.profile
    if profile.edition < 2 or profile.traits.reward_size or not isinstance(reward, np.ndarray):
        return profile
    if not 1 < (size := reward.size) <= MOST_REWARDS or (reward != reward.flat[0]).any():
        return profile
    tried = learn(profile, f"Its rewards are vectors of {size}.", reward_size=size)
    run, raised = try_calls(replace(rig, profile=tried), LIVE * 3, [Reset(11), Step()])
    seen = None if raised else run.records[-1].results[0]
    return tried if seen and np.shape(seen.reward) == (size,) else profile
