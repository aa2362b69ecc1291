"""Which observations a loop stored: each that it acted on, once, and no other."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from vecspec.spec.loop.entries import Batch, Collection, Entry
from vecspec.spec.loop.history import Transition
from vecspec.spec.loop.review import MOST, Aspect, Mistake, Review
from vecspec.spec.traits import Autoreset
from vecspec.spec.values import show

_LAG = 2
"""For how many batches a generator may hold a step back: one to wait for the next observation,
and one for the longest episode of the probes to end."""


def misplaced(runs: Sequence[Collection], review: Review) -> Aspect | None:
    """Find a mistake that gives every entry another step's observation, and so hides all else."""
    batches = [batch for run in runs for batch in run.batches]
    rows = [entries for batch in batches for entries in _by_row(batch) if len(entries) > 1]
    alike = [entries for entries in rows if len({entry.place for entry in entries}) == 1]
    if alike and len(alike) >= MOST * len(rows):
        first, aspect = alike[0][0], Aspect.KEPT
        cause = "They changed after they were stored: the loop keeps an array that is overwritten."
        if first.place and (first.place.episode, first.place.step) == (0, 0):
            aspect, cause = Aspect.OBSERVATION, "The loop never moves on to what a step returns."
        message = f"All {len(alike[0])} entries of a row hold {first.place}. {cause}"
        review.blame(aspect, first, "observations", message)
        return aspect
    lives = [(run, life) for run in runs for life in run.history.lives.values()]
    late = [(run, life) for run, life in lives if _stored_late(run, life)]
    if len(late) > len(lives) / 2:
        run, (step, *_) = late[0]
        message = (
            f"The observations are one step off. No entry has {step.start}, and the row's last "
            "observation, on which nothing acted, has one. The loop stores the observation from "
            "after each step, in place of the one that the action was chosen for."
        )
        review.mistakes[Aspect.OBSERVATION].append(Mistake(message, run.batches[0], step.start))
        return Aspect.OBSERVATION
    return None


def _by_row(batch: Batch) -> list[list[Entry]]:
    rows = defaultdict(list)
    for entry in batch.trained:
        if entry.place:
            rows[entry.place.row].append(entry)
    return list(rows.values())


def _stored_late(run: Collection, life: Sequence[Transition]) -> bool:
    last = life[-1].end
    stored_last = any(run.batches[-1].at(place) for place in (last, last.restart))
    return stored_last and not any(batch.at(life[0].start) for batch in run.batches)


def judge_coverage(runs: Sequence[Collection], mode: Autoreset | None, review: Review) -> None:
    """`mode` is `None` where the loop builds its own batch."""
    for run in runs:
        for batch in run.batches:
            for entry in batch.trained:
                _judge_observation(entry, mode, review)
        _judge_doubles(run, review)
    lost = [(run, step) for run in runs for step in _lost(run, mode)]
    _explain_losses(lost, review)
    review.held |= {Aspect.LOST, Aspect.TAIL}
    if any(batch.real for run in runs for batch in run.batches):
        review.held |= {Aspect.OBSERVATION, Aspect.DOUBLED}
    if any(step.end.ending and step.following for run in runs for step in run.history.transitions):
        review.held.add(Aspect.RESTART)
    review.fold(Aspect.LOST, into=Aspect.OBSERVATION)
    review.fold(Aspect.TAIL, into=Aspect.OBSERVATION)


def _judge_observation(entry: Entry, mode: Autoreset | None, review: Review) -> None:
    place, aspect = entry.place, Aspect.OBSERVATION
    if place is None:
        seen = show(entry.array("observations"))
        message = f"Entry {entry.index} has the observation {seen}, which no probe returned."
    elif place.departure:
        return
    elif place.overrun:
        message = f"An entry starts from {place}. The row was stepped on, without a reset."
    elif place.ending and mode in (Autoreset.NEXT_STEP, None):
        aspect = Aspect.RESTART
        message = (
            f"The restart step is trained on: an entry starts from {place}. After an ending, a "
            "next-step env ignores the action, pays 0 and only resets the row. Drop that entry, "
            "or mark it with `valid`."
        )
    elif place.ending:
        message = f"An entry starts from {place}. The step began from the new episode's first."
    else:
        message = f"An entry starts from {place}, and no step was taken from there."
    review.blame(aspect, entry, "observations", message)


def _judge_doubles(run: Collection, review: Review) -> None:
    first: dict[Transition, Entry] = {}
    for batch in run.batches:
        for entry in batch.real:
            earlier = first.setdefault(entry.step, entry)
            if earlier.batch is not batch:
                where = f"in batch {earlier.batch.number}, and again in batch {batch.number}"
            elif earlier is not entry:
                where = f"twice in batch {batch.number}"
            else:
                continue
            review.blame(Aspect.DOUBLED, entry, "observations", f"{entry} is stored {where}.")


def _lost(run: Collection, mode: Autoreset | None) -> Iterator[Transition]:
    stored = {entry.step for batch in run.batches for entry in batch.real}
    used = {step.start.row for step in stored}
    # An instance that a library builds only to try the env out owes nothing.
    lives = [
        life
        for life in run.history.lives.values()
        if life[0].start.row not in used or not stored.isdisjoint(life)
    ]
    firsts = [next((step for step in life if step in stored), life[0]) for life in lives]
    began_anew = all(step.start.step == 0 for step in firsts)
    due = run.steps * max(1, len(run.batches) - _LAG)
    for life, first in zip(lives, firsts, strict=True):
        owed = life[life.index(first) :] if began_anew else life
        last = max((index for index, step in enumerate(owed) if step in stored), default=0)
        for index, step in enumerate(owed):
            restarts = step.start.episode - owed[0].start.episode
            tick = index + restarts * (mode is Autoreset.NEXT_STEP)
            if step not in stored and (index < last or tick < due):
                yield step


def _explain_losses(lost: Sequence[tuple[Collection, Transition]], review: Review) -> None:
    def home(run: Collection, step: Transition | None) -> Batch | None:
        return next((batch for batch in run.batches if step and batch.at(step.start)), None)

    def kind(run: Collection, step: Transition) -> Iterator[str]:
        if step.end.ending:
            yield "The loop leaves out steps that end an episode."
        if step.start.step == 0 and step.previous:
            yield "The loop leaves out the first step of an episode, as if it were a restart."
        if home(run, step.previous) is not home(run, step.following):
            yield "The loop loses steps between batches."

    kinds = Counter(name for run, step in lost for name in kind(run, step))
    cause = next(
        (f" {name}" for name, count in kinds.most_common(1) if count >= MOST * len(lost)), ""
    )
    # Where the final observation is not to be had, a loop may leave the truncated step untrained.
    on_purpose = all(
        step.end.ending and not step.terminated and home(run, step) for run, step in lost
    )
    gone = {step for _, step in lost}
    # Or it stores all, and marks each row's last few as not valid.
    tails = all(
        (batch := home(run, step))
        and home(run, step.previous) is batch
        and (step.following in gone or home(run, step.following) is not batch)
        for run, step in lost
    )
    aspect = Aspect.TRUNCATION if on_purpose else Aspect.TAIL if tails else Aspect.LOST
    for run, step in lost:
        batch = home(run, step)
        fate = "`valid` leaves it out" if batch else "no batch holds it"
        batch = batch or home(run, step.previous) or run.batches[0]
        message = f"{str(step).capitalize()} happened, and {fate}.{cause}"
        review.mistakes[aspect].append(Mistake(message, batch, step.start))
