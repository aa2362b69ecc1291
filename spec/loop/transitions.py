"""Whether the action, reward and next observation of an entry are those of its own step."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from vecspec.spec.loop.entries import Entry
from vecspec.spec.loop.history import Place, Transition
from vecspec.spec.loop.review import MOST, Aspect, Review
from vecspec.spec.values import show

Fits = Callable[[Entry, Transition], bool]


@dataclass(frozen=True)
class Rewards:
    """The rewards from which a loop can be expected to work out its targets."""

    scale: float = 1.0
    replaced: Mapping[Transition, float] = field(default_factory=dict)

    def of(self, step: Transition) -> float:
        return self.replaced.get(step, self.scale * step.reward)


def _last_in_batch(entry: Entry) -> Transition:
    step = entry.step
    while step.following and entry.batch.of(step.following):
        step = step.following
    return step


def _blame(
    wrong: Mapping[Entry, tuple[Aspect, str]],
    fits: Fits,
    key: str,
    review: Review,
    otherwise: str = "",
) -> None:
    """Blame each entry with its message, and say whose values they hold, if that shows."""

    def mostly(other: Callable[[Entry], Transition | None]) -> bool:
        # Half, since a restart step or a batch's edge comes between some neighbours.
        count = sum(bool((step := other(entry)) and fits(entry, step)) for entry in wrong)
        return count >= max(3, len(wrong) / 2)

    name, cause, overwritten = key.replace("_", " "), otherwise, False
    if mostly(lambda entry: entry.step.previous):
        cause = f" The {name} are one step off: each entry has that of the step before."
    elif mostly(lambda entry: entry.step.following):
        cause = f" The {name} are one step off: each entry has that of the step after."
    elif overwritten := mostly(_last_in_batch):
        cause = (
            f" The {name} changed after they were stored: each is that of the batch's last step. "
            "The loop keeps an array that is later overwritten."
        )
    for entry, (aspect, message) in wrong.items():
        review.blame(Aspect.KEPT if overwritten else aspect, entry, key, message + cause)
        if overwritten:
            review.held.discard(aspect)
            review.block(Aspect.KEPT, aspect)


def judge_actions(entries: Sequence[Entry], review: Review) -> None:
    def fits(entry: Entry, step: Transition) -> bool:
        stored, taken = entry.array("actions"), step.action
        if tuple(stored.tolist()) == taken:
            return True
        if len(stored) != len(taken):
            one_hot = sorted(stored) == [*[0] * (len(stored) - 1), 1]
            return one_hot and (float(stored.argmax()),) == taken
        # A loss needs the sample, so a loop may store that and send it clipped or squashed.
        sent = (stored, stored.clip(-1, 1), np.tanh(stored)) if len(taken) > 1 else ()
        return any(np.abs(one - taken).max() <= review.tolerance for one in sent)

    def message(entry: Entry) -> str:
        taken, stored = numbers(entry.step.action), numbers(entry.array("actions"))
        return f"{entry} was given the action {taken}. Its entry has {stored}."

    if any(e.step.previous and e.step.previous.action != e.step.action for e in entries):
        review.held.add(Aspect.ACTION)
    review.block("each row always got the same action; choose them at random", Aspect.ACTION)
    wrong = {e: (Aspect.ACTION, message(e)) for e in entries if not fits(e, e.step)}
    _blame(wrong, fits, "actions", review)


def numbers(values: Sequence[float] | np.ndarray) -> str:
    shown = ", ".join(f"{number:z.5g}" for number in values[:8])
    return shown if len(values) == 1 else f"[{shown}]"


def judge_rewards(entries: Sequence[Entry], review: Review) -> tuple[Rewards, dict[Entry, float]]:
    """Returns the loop's rewards, and what it adds to those of endings, such as a bootstrap."""
    paid = Rewards(_scale(entries, review))
    if paid.scale != 1:
        review.notes.append(f"It scales the rewards by {paid.scale:.5g}.")

    def fits(entry: Entry, step: Transition) -> bool:
        return review.close(entry.number("rewards"), paid.of(step))

    def message(entry: Entry) -> str:
        stored = numbers(entry.array("rewards"))
        return f"{entry} paid {paid.of(entry.step):.5g}. Its entry has {stored}."

    wrong = [entry for entry in entries if not fits(entry, entry.step)]
    added = _added_bootstraps([entry for entry in wrong if entry.step.end.ending], paid, review)
    wrong = [entry for entry in wrong if entry not in added]
    advice = " If the loop changes rewards on purpose, declare the trait changes_rewards=true."
    review.held.add(Aspect.REWARD)
    blamed = {entry: (Aspect.REWARD, message(entry)) for entry in wrong}
    _blame(blamed, fits, "rewards", review, advice * (len(wrong) > len(entries) / 2))
    return Rewards(paid.scale, {entry.step: entry.number("rewards") for entry in wrong}), added


def _scale(entries: Sequence[Entry], review: Review) -> float:
    """One positive factor on all rewards changes no policy, and is taken as meant."""
    paying = (entry for entry in entries if entry.step.reward and not entry.step.end.ending)
    ratios = [entry.number("rewards") / entry.step.reward for entry in paying]
    scale = statistics.median(ratios or [1.0])
    uniform = sum(review.close(ratio, scale) for ratio in ratios) >= MOST * len(ratios)
    return scale if uniform and scale > 0 and not review.close(scale, 1) else 1.0


def _added_bootstraps(
    endings: Sequence[Entry], paid: Rewards, review: Review
) -> dict[Entry, float]:
    """The entries whose reward holds a discounted value, each with that value."""
    added: dict[Entry, float] = {}
    for source in map(attrgetter, ("end", "start", "end.restart")):
        places: dict[Entry, Place] = {e: place for e in endings if (place := source(e.step))}
        extra = {e: e.number("rewards") - paid.of(e.step) for e in places}
        # A replay loop need not say its discount, and then several entries must agree on one.
        guess = statistics.median([extra[e] / place.value for e, place in places.items()] or [0])
        fitting = {
            e: place.value
            for e, place in places.items()
            if review.close(extra[e], (e.batch.columns.gamma or guess) * place.value, e.step.reward)
        }
        if "gamma" in review.keys or (len(fitting) > 1 and 0 < guess <= 1 + review.tolerance):
            added |= fitting
    return added


def judge_next_observations(entries: Sequence[Entry], review: Review) -> None:
    def seen(entry: Entry) -> Place | None:
        return entry.batch.history.place_of(entry.array("next_observations"))

    def fits(entry: Entry, step: Transition) -> bool:
        return seen(entry) is step.end

    wrong = {}
    for entry in entries:
        step, place = entry.step, seen(entry)
        aspect = Aspect.FINAL_OBSERVATION if step.end.ending else Aspect.NEXT_OBSERVATION
        review.held.add(aspect)
        if place is step.end:
            continue
        if place is None:
            stored = f"{show(entry.array('next_observations'))}, which no probe returned"
        else:
            stored = "the new episode's first" if place is step.end.restart else str(place)
        right = "the final one" if step.end.ending else "the one that the step returned"
        message = f"{told(entry)}. Its next observation is {stored}, in place of {right}."
        wrong[entry] = aspect, message
    _blame(wrong, fits, "next_observations", review)
    review.fold(Aspect.FINAL_OBSERVATION, into=Aspect.NEXT_OBSERVATION)


def told(entry: Entry) -> str:
    """How an entry's step went, as the start of a message."""
    ending = entry.step.end.ending
    outcomes = {"terminated": "terminated", "truncated": "was truncated"}
    outcomes["both"] = "terminated, and was truncated as well"
    return f"{entry} {outcomes[ending] if ending else 'did not end its episode'}"
