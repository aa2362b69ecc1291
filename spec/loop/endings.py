"""What a loop bootstraps from where an episode ends, as its flags and its targets show it.

The target of an ending step is its reward, a bootstrap and a trace. Only a truncation has a
bootstrap, and no ending has a trace. A wrong target is taken apart into these, so that each of
several mistakes fails its own clause.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from vecspec.spec.loop.entries import Entry
from vecspec.spec.loop.history import Transition
from vecspec.spec.loop.returns import Recipe
from vecspec.spec.loop.review import FAINT, MOST, Aspect, Review
from vecspec.spec.loop.transitions import told
from vecspec.spec.probes.counters import Ending

AT_TRUNCATION = (Aspect.TRUNCATION, Aspect.BOOTSTRAP, Aspect.APPROXIMATION)
AT_ENDINGS = (Aspect.TERMINATION, Aspect.BOTH_FLAGS, *AT_TRUNCATION, Aspect.TRACE)
_NEARBY = 12
"""How many endings to each side may be the source of a misplaced final observation."""


class Source(StrEnum):
    """What a bootstrap was taken from."""

    NOTHING = "nothing"
    FINAL = "the final observation"
    FIRST = "the new episode's first observation"
    BEFORE = "the observation before the step"
    TWICE = "the final observation, twice"
    FINAL_AND_FIRST = "the final observation, and from the new episode's first as well"
    OTHER = "the final observation of another episode"


class Reading(NamedTuple):
    source: Source
    traced: bool = False


def _right(step: Transition) -> Source:
    return Source.NOTHING if step.terminated else Source.FINAL


def _values(step: Transition) -> dict[Source, float]:
    """The value that each source gives, the right one first."""
    final = step.end.value
    values = {_right(step): 0.0, Source.NOTHING: 0.0, Source.FINAL: final}
    values |= {Source.BEFORE: step.start.value, Source.TWICE: 2 * final}
    if first := step.end.restart:
        values |= {Source.FIRST: first.value, Source.FINAL_AND_FIRST: final + first.value}
    return values


def _aspect(step: Transition, source: Source | None) -> Aspect:
    """The aspect that is wrong if this step bootstraps from a wrong source, or an unknown one."""
    if step.terminated:
        return Aspect.BOTH_FLAGS if step.end.ending is Ending.BOTH else Aspect.TERMINATION
    if source is Source.NOTHING:
        return Aspect.TRUNCATION
    return Aspect.APPROXIMATION if source is Source.BEFORE else Aspect.BOOTSTRAP


def _shift(
    entries: Sequence[Entry], stops: Callable[[Entry], bool], next_stops: Callable[[Entry], bool]
) -> tuple[Entry, str] | None:
    """A termination whose flag is one step off, if that is how the loop treats them."""

    def previous_stops(entry: Entry) -> bool:
        before = entry.batch.of(entry.step.previous)
        return before is not None and stops(before)

    # An ending right beside another tells nothing.
    inner = [
        entry
        for entry in entries
        if entry.step.end.ending is Ending.TERMINATED
        and all(
            entry.batch.of(s) and s and not s.end.ending
            for s in (entry.step.previous, entry.step.following)
        )
    ]
    for word, moved in (("late", next_stops), ("early", previous_stops)):
        shifted = [entry for entry in inner if moved(entry) and not stops(entry)]
        if shifted and len(shifted) >= MOST * len(inner):
            return shifted[0], word
    return None


def _blame_shift(entry: Entry, word: str, key: str, review: Review) -> None:
    other, hint = "before", "those of the next step"
    if word == "late":
        other, hint = "after", "those from before the step, which came with the observation"
    message = (
        f"The flags are one step {word}. {told(entry)}, and the bootstrap stops at the step "
        f"{other} it. An entry needs the flags that its own step returned, and not {hint}."
    )
    review.blame(Aspect.FLAG, entry, key, message)
    review.block(Aspect.FLAG, *AT_ENDINGS, Aspect.RETURN, Aspect.LAST_STEP)


def judge_flags(entries: Sequence[Entry], added: Mapping[Entry, float], review: Review) -> None:
    """Judge `terminated`. `added` has the values that the loop put into rewards."""

    def stops(entry: Entry) -> bool:
        return bool(entry.number("terminated"))

    def next_stops(entry: Entry) -> bool:
        follower = entry.batch.at(entry.step.end) or entry.batch.of(entry.step.following)
        return follower is not None and stops(follower)

    if shift := _shift(entries, stops, next_stops):
        _blame_shift(*shift, "terminated", review)
        return
    living = [entry for entry in entries if not entry.step.end.ending]
    inverted = bool(living) and all(map(stops, living))
    for entry in filter(stops, living):
        cause = " The flags are inverted." if inverted else ""
        message = f"{told(entry)}, and its entry is marked as terminated.{cause}"
        review.blame(Aspect.FLAG, entry, "terminated", message)
    if living:
        review.held.add(Aspect.FLAG)
    if inverted:
        review.block(Aspect.FLAG, *AT_ENDINGS)
        return
    for entry in entries:
        step = entry.step
        # Beside targets, the flag of a step with a bootstrap in its reward may mean either thing.
        if not step.end.ending or (entry in added and "targets" in review.keys):
            continue
        total = added.get(entry, 0.0) + (0.0 if stops(entry) else step.end.value)
        source = next((one for one, value in _values(step).items() if value == total), None)
        review.held.add(_aspect(step, Source.NOTHING))
        if source is not _right(step):
            marked = "is marked" if stops(entry) else "is not marked"
            extra = ", and its reward holds a discounted value" if entry in added else ""
            effect = f"bootstraps from {source}" if source else "bootstraps twice"
            effect = "does not bootstrap" if source is Source.NOTHING else effect
            message = (
                f"{told(entry)}. Its entry {marked} as terminated{extra}, so the learner {effect}."
            )
            review.blame(_aspect(step, source), entry, "terminated", message)


def flags_are_off(entries: Sequence[Entry], recipe: Recipe, review: Review) -> bool:
    """Whether the targets were worked out from the flags of a neighbouring step."""

    def stops(entry: Entry) -> bool:
        return recipe.matches(entry, recipe.rewards.of(entry.step), review)

    def next_stops(entry: Entry) -> bool:
        follower = entry.batch.of(entry.step.following)
        # A stop at the restart step shows only through the trace.
        at_restart = recipe.backup(entry.step, 0.0)
        stops_at_restart = recipe.lam > FAINT and recipe.matches(entry, at_restart, review)
        return stops_at_restart or (follower is not None and stops(follower))

    if shift := _shift(entries, stops, next_stops):
        _blame_shift(*shift, "targets", review)
    return shift is not None


def _followers(entry: Entry, recipe: Recipe) -> Iterator[tuple[float, float]]:
    """The value and the target of what may come after an ending in the loop's own arrays."""
    final, first = entry.step.end, entry.step.end.restart
    if restart := entry.batch.at(final):
        yield final.value, recipe.stored(restart)
    if first is None:
        return
    # A restart step that was dropped in the end may have had any of these targets.
    yield from ((final.value, 0.0), (final.value, recipe.gamma * first.value))
    if onward := entry.batch.at(first):
        yield first.value, recipe.stored(onward)
        advantage = recipe.stored(onward) - first.value
        yield final.value, recipe.gamma * (first.value + recipe.lam * advantage)


def _readings(
    entry: Entry, others: Sequence[Entry], recipe: Recipe, review: Review
) -> list[Reading]:
    """The ways in which an ending's target may have come about, the plainest first."""
    values, lam = _values(entry.step), recipe.lam
    futures = [(Reading(source), value) for source, value in values.items()]
    for source, value in values.items():
        for own, target in _followers(entry, recipe):
            # A trace is written either over advantages or over returns.
            sums = (value + lam * (target - own), (1 - lam) * value + lam * target)
            futures += [(Reading(source, traced=True), total) for total in sums]
    futures += [(Reading(Source.OTHER), other.step.end.value) for other in others]
    reward = recipe.rewards.of(entry.step)
    fitting = (
        r for r, future in futures if recipe.matches(entry, reward + recipe.gamma * future, review)
    )
    # To train a value toward itself is another way to stand in for a final observation.
    unmoved = [Reading(Source.BEFORE)] * recipe.matches(entry, entry.step.start.value, review)
    return list(dict.fromkeys([*fitting, *unmoved]))


def judge_endings(entries: Sequence[Entry], recipe: Recipe, trusted: bool, review: Review) -> None:
    """Judge the targets of ending steps. Only known mistakes count, unless `trusted`."""
    endings = [entry for entry in entries if entry.step.end.ending]
    read: dict[Entry, Reading | None] = {e: Reading(_right(e.step)) for e in endings}
    options = {
        entry: _readings(entry, endings[max(index - _NEARBY, 0) : index + _NEARBY], recipe, review)
        for index, entry in enumerate(endings)
        if not recipe.matches(entry, recipe.target(entry.step), review)
    }
    # Among many wrong targets, one may fit a reading by chance.
    support = Counter(reading for readings in options.values() for reading in readings)
    least = 2 if len(options) > 4 else 1
    for entry, readings in options.items():
        read[entry] = next((reading for reading in readings if support[reading] >= least), None)

    # A number that is strange only where the batch goes on has come from what follows.
    at_edge = [entry for entry in endings if entry.batch.ends_with(entry.step)]
    strange_at_edge = {entry.step.end.ending for entry in at_edge if read[entry] is None}
    sound_at_edge = {entry.step.end.ending for entry in at_edge} - strange_at_edge
    traces = recipe.gamma * recipe.lam > FAINT and recipe.horizon > 1
    for entry, reading in read.items():
        step = entry.step
        if reading is None and not trusted:
            review.block(Aspect.RETURN, *AT_ENDINGS)
        elif reading is None and traces and step.end.ending in sound_at_edge:
            _blame_target(
                Aspect.TRACE, entry, recipe, ", which draws on what follows the ending", review
            )
        elif reading is None:
            _blame_target(_aspect(step, None), entry, recipe, "", review)
        else:
            _judge_reading(entry, reading, recipe, review)
            if traces and not entry.batch.ends_with(step):
                review.held.add(Aspect.TRACE)
    if not traces:
        review.block("one-step targets have no trace", Aspect.TRACE)


def _judge_reading(entry: Entry, reading: Reading, recipe: Recipe, review: Review) -> None:
    step, source = entry.step, reading.source
    aspect = _aspect(step, source)
    if aspect is Aspect.TRUNCATION:
        review.block(aspect, Aspect.BOOTSTRAP, Aspect.APPROXIMATION)
    else:
        review.held |= {aspect} if step.terminated else set(AT_TRUNCATION)
    if source is not _right(step):
        if source is Source.NOTHING:
            how = ", with no bootstrap" if reading.traced else ", which is the reward alone"
        else:
            how = f", which bootstraps {'through the termination, ' * step.terminated}from {source}"
        _blame_target(aspect, entry, recipe, how, review)
    if reading.traced:
        how = ", because the trace runs across the ending, and brings in the steps after it"
        _blame_target(Aspect.TRACE, entry, recipe, how, review)


def _blame_target(aspect: Aspect, entry: Entry, recipe: Recipe, how: str, review: Review) -> None:
    right = (
        "It should be the reward alone,"
        if entry.step.terminated
        else "With the final observation's value it is"
    )
    message = (
        f"{told(entry)}. Its target is {recipe.stored(entry):.5g}{how}. "
        f"{right} {recipe.target(entry.step):.5g}."
    )
    review.blame(aspect, entry, "targets", message)
