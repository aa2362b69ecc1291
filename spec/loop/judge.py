"""The order in which a loop's runs are judged. An earlier mistake is not blamed again later."""

from __future__ import annotations

from collections.abc import Sequence

from vecspec.spec.loop.coverage import judge_coverage, misplaced
from vecspec.spec.loop.endings import AT_ENDINGS, flags_are_off, judge_endings, judge_flags
from vecspec.spec.loop.entries import Collection, Entry, shared_keys
from vecspec.spec.loop.history import Transition
from vecspec.spec.loop.returns import Recipe, judge_last_steps, judge_returns
from vecspec.spec.loop.review import FAINT, TOLERANCE, Aspect, Review
from vecspec.spec.loop.transitions import (
    Rewards,
    judge_actions,
    judge_next_observations,
    judge_rewards,
)
from vecspec.spec.traits import Traits

_OF_TARGETS = (*AT_ENDINGS, Aspect.LAST_STEP, Aspect.RETURN)


def judge(runs: Sequence[Collection], traits: Traits, tolerance: float | None = None) -> Review:
    keys = shared_keys(runs)
    review = Review(keys, TOLERANCE if tolerance is None else tolerance)
    if hiding := misplaced(runs, review):
        review.block(hiding, *Aspect)
        return review
    judge_coverage(runs, traits.autoreset, review)
    firsts: dict[Transition, Entry] = {}
    for entry in (entry for run in runs for batch in run.batches for entry in batch.real):
        firsts.setdefault(entry.step, entry)  # a double may be a stale observation, and no more
    entries = list(firsts.values())
    if not entries:
        review.block(next(iter(review.mistakes)), *Aspect)
        return review
    if "actions" in keys:
        judge_actions(entries, review)
    if "next_observations" in keys:
        judge_next_observations(entries, review)
    rewards = Rewards()
    added: dict[Entry, float] = {}
    if "rewards" in keys and traits.changes_rewards:
        rewards = Rewards(replaced={entry.step: entry.number("rewards") for entry in entries})
    elif "rewards" in keys:
        rewards, added = judge_rewards(entries, review)
    if "terminated" in keys:
        judge_flags(entries, added, review)
    if traits.changes_rewards and "rewards" not in keys:
        review.block("the loop changes rewards, and does not return them", *_OF_TARGETS)
    elif "targets" in keys:
        for factors in dict.fromkeys(map(_factors, entries)):
            alike = [entry for entry in entries if _factors(entry) == factors]
            _judge_targets(alike, Recipe(*factors, rewards), review)
    review.fold(Aspect.BOTH_FLAGS, into=Aspect.TERMINATION)
    return review


def _factors(entry: Entry) -> tuple[float, float]:
    columns = entry.batch.columns
    return columns.gamma or 0.0, 1.0 if columns.lam is None else columns.lam


def _judge_targets(entries: Sequence[Entry], declared: Recipe, review: Review) -> None:
    if flags_are_off(entries, declared, review):
        return
    followed = judge_returns(entries, declared, review)
    if declared.gamma < FAINT:
        review.block(f"with gamma {declared.gamma:g}, no bootstrap shows", *_OF_TARGETS)
        return
    judge_endings(entries, followed or declared, followed is not None, review)
    if followed:
        review.held.add(Aspect.FLAG)
        judge_last_steps(entries, followed, review)
    else:
        review.block(Aspect.RETURN, Aspect.FLAG, Aspect.LAST_STEP)
