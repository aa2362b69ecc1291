"""The λ-return, and whether the targets within an episode follow it.

Each target is compared with the one that the next entry's stored target gives. So a mistake shows
where it was made, and not in every step before it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vecspec.spec.loop.entries import Entry
from vecspec.spec.loop.history import Transition
from vecspec.spec.loop.review import FAINT, MOST, Aspect, Review
from vecspec.spec.loop.transitions import Rewards, told
from vecspec.spec.loop.witnesses import LONGEST
from vecspec.spec.probes.counters import ENDLESS

_HALF = 0.02
"""A tolerance that covers float16 and bfloat16."""
_SAMPLE = 8
"""On how many wrong targets another recipe is tried, before it is tried on all."""


@dataclass(frozen=True)
class Recipe:
    """How a loop works out its targets."""

    gamma: float
    lam: float
    rewards: Rewards
    horizon: int = ENDLESS
    """The n of an n-step return."""
    advantages: bool = False
    """It returned the advantages, without the value."""

    def stored(self, entry: Entry) -> float:
        baseline = entry.place.value if self.advantages and entry.place else 0.0
        return entry.number("targets") + baseline

    def backup(self, step: Transition, onward: float) -> float:
        """The target of a step whose successor has the target `onward`."""
        future = (1 - self.lam) * step.end.value + self.lam * onward
        return self.rewards.of(step) + self.gamma * future

    def target(self, step: Transition, horizon: int = 1) -> float:
        """The λ-return over at most `horizon` steps."""
        if step.terminated:
            return self.rewards.of(step)
        onward = step.end.departure if horizon > 1 else None
        return self.backup(step, self.target(onward, horizon - 1) if onward else step.end.value)

    def accepted(self, entry: Entry) -> Iterator[float]:
        """The right targets for a step that ends no episode, the likeliest first."""
        step, successor = entry.step, entry.successor
        if successor is None:  # the loop may have looked ahead into steps that it holds back
            yield from (self.target(step, horizon) for horizon in range(1, LONGEST + 1))
            return
        if entry.reach <= self.horizon:
            yield self.backup(step, self.stored(successor))
        yield self.target(step, min(self.horizon, entry.reach))
        yield self.target(step, self.horizon)

    def matches(self, entry: Entry, right: float, review: Review) -> bool:
        step = entry.step
        terms = (self.rewards.of(step), step.start.value, step.end.value)
        return review.close(self.stored(entry), right, *terms)

    def fits(self, entry: Entry, review: Review) -> bool:
        return any(self.matches(entry, right, review) for right in self.accepted(entry))


def judge_returns(entries: Sequence[Entry], declared: Recipe, review: Review) -> Recipe | None:
    """Returns the recipe that the loop really follows, if one can be found."""
    plain = [entry for entry in entries if entry.successor]

    def misfits(recipe: Recipe) -> list[Entry]:
        return [entry for entry in plain if not recipe.fits(entry, review)]

    recipe, wrong = declared, misfits(declared)
    sample = wrong[:: len(wrong) // _SAMPLE + 1]
    for other in _also_right(declared, review):
        promising = any(other.fits(entry, review) for entry in sample)
        if promising and len(fewer := misfits(other)) < len(wrong):
            recipe, wrong = other, fewer
    if recipe.horizon != ENDLESS and not wrong:
        review.notes.append(f"Its targets are {recipe.horizon}-step returns.")
    if plain:
        review.held.add(Aspect.RETURN)
    followed: Recipe | None = recipe
    cause = ""
    if len(wrong) > len(plain) / 2:
        followed = _fitted(plain)
        if followed and len(misfits(followed)) <= (1 - MOST) * len(plain):
            cause = _difference(followed, recipe, review)
        else:
            followed = None
    if wrong and not cause and all(recipe.fits(e, replace(review, tolerance=_HALF)) for e in wrong):
        cause = f" If that is the rounding of half precision, pass --tolerance {_HALF}."
    for entry in wrong:
        reward, aspect, seen = recipe.rewards.of(entry.step), Aspect.RETURN, cause
        if recipe.matches(entry, reward, review):
            seen = " The stored one is the reward alone, as if the episode had ended."
            aspect = Aspect.FLAG if followed else aspect
        elif not cause and recipe.matches(entry, recipe.target(entry.step), review):
            seen = " The trace is cut here, although the episode goes on."
        message = (
            f"{told(entry)}. Its target is {entry.number('targets'):.5g}. With gamma "
            f"{recipe.gamma:.5g} and lam {recipe.lam:.5g}, from the reward {reward:.5g} and what "
            f"follows, it is {next(recipe.accepted(entry)):.5g}.{seen}"
        )
        review.blame(aspect, entry, "targets", message)
    return followed


def _also_right(declared: Recipe, review: Review) -> list[Recipe]:
    """Other ways to read the same declaration."""
    # Wrong rewards are their own mistake, whether or not the targets were made from them.
    others = [replace(declared, rewards=Rewards(declared.rewards.scale))]
    if declared.lam == 1:
        shortest = 2 if "lam" in review.keys else 1
        others += [replace(declared, horizon=n) for n in range(shortest, LONGEST)]
    return others


def _fitted(plain: Sequence[Entry]) -> Recipe | None:
    """Solve for the weights of the reward, the two values and the next target in a target."""
    lines = [
        (
            e.step.reward,
            e.step.end.value,
            onward.number("targets"),
            e.step.start.value,
            e.number("targets"),
        )
        for e in plain
        if (onward := e.successor)
    ]
    data = np.array(lines)
    if not np.isfinite(data).all():
        return None
    scale, onward_value, trace, own = np.linalg.lstsq(data[:, :-1], data[:, -1], rcond=None)[0]
    advantages = bool(own < -0.5)
    gamma = float(onward_value if advantages else onward_value + trace)
    if gamma < FAINT:
        return None
    return Recipe(gamma, float(trace / gamma), Rewards(float(scale)), advantages=advantages)


def _difference(followed: Recipe, declared: Recipe, review: Review) -> str:
    def differs(found: float, given: float) -> bool:
        return not review.close(found, given, 1)

    causes = [" The targets are advantages. Add the value to them."] if followed.advantages else []
    if differs(followed.gamma, declared.gamma) or differs(followed.lam, declared.lam):
        gamma, lam = (round(factor, 4) + 0.0 for factor in (followed.gamma, followed.lam))
        causes.append(f" The targets fit gamma {gamma:g} and lam {lam:g}.")
    if differs(followed.rewards.scale, declared.rewards.scale):
        causes.append(
            f" The targets count each reward {followed.rewards.scale:.4g} times. If that is meant, "
            "return the scaled `rewards` too."
        )
    return "".join(causes)


def judge_last_steps(entries: Sequence[Entry], recipe: Recipe, review: Review) -> None:
    """The steps after which the episode goes on, and the batch does not."""
    # The target may draw on a step that was lost afterwards, and that is another mistake.
    lost = {m.place for a in (Aspect.LOST, Aspect.TAIL) for m in review.mistakes.get(a, ())}
    for entry in entries:
        step = entry.step
        if step.end.ending or entry.successor or step.end in lost:
            continue
        review.held.add(Aspect.LAST_STEP)
        if recipe.fits(entry, review):
            continue
        reward = recipe.rewards.of(step)
        known = {
            ", which is the reward alone": reward,
            ", from the value of the observation before the step": reward
            + recipe.gamma * step.start.value,
        }
        name = next((name for name, one in known.items() if recipe.matches(entry, one, review)), "")
        message = (
            f"{entry} is the row's last in batch {entry.batch.number}, and its episode goes on. "
            f"Its target is {recipe.stored(entry):.5g}{name}. With the next observation's value "
            f"it is {recipe.target(step):.5g}."
        )
        review.blame(Aspect.LAST_STEP, entry, "targets", message)
