"""An episode that begins by itself must be one that an explicit reset could have begun."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from enum import StrEnum, auto

import numpy as np

from vecspec.spec.closed import (
    finals,
    history,
    landmarks,
    leads,
    neighbours,
    reseeding,
    runs,
    streams,
)
from vecspec.spec.closed.actions import Act, Script
from vecspec.spec.closed.gaps import Gap, Part, distance
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.recording import Ending, Recording, point_of
from vecspec.spec.closed.relation import if_possible, unless_broken
from vecspec.spec.closed.repeating import accuse, compare, tolerance
from vecspec.spec.closed.starts import same_draws, starts_are_rich, starts_run
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Divergence, NotExercised


class Fault(StrEnum):
    START = auto()  # the first observation is not one
    STREAM = auto()  # it is one, but not the next of the row's stream
    LEAK = auto()  # the episode begins well, and goes on differently
    PENDING = auto()  # it is the explicit reset that is at fault: the autoreset still follows


Found = list[tuple[Fault, str, Divergence]]
"""Each with the flags of the ending that led to it."""


@shared
def in_one_run(lab: Lab) -> Found:
    """What the main run shows on its own."""
    run, found = runs.main(lab), Found()
    endings = runs.endings(lab, run, followed=1)
    for kind in dict.fromkeys(ending.kind for ending in endings):
        alike = [ending for ending in endings if ending.kind == kind]
        breach = if_possible(_not_started, lab, run, alike)
        if breach:
            found.append((Fault.START, kind, breach))
        elif breach := _ends_again(lab, run, alike):
            restarted = if_possible(_looks_fresh, lab, run, alike[0])
            found.append((Fault.LEAK if restarted else Fault.START, kind, breach))
    later = [ending for ending in endings if ending.began > 0]
    if not found and (breach := if_possible(landmarks.wrong_limit, lab, run, later)):
        found.append((Fault.LEAK, "", breach))
    return found


def _looks_fresh(lab: Lab, run: Recording, ending: Ending) -> bool:
    return landmarks.region(lab).holds(run.at(ending.following, ending.row).point)


def _not_started(lab: Lab, run: Recording, endings: list[Ending]) -> Divergence | None:
    def repeats_final(ending: Ending) -> bool:
        last, first = (run.at(tick, ending.row) for tick in (ending.tick, ending.following))
        final = last.point if last is not first else point_of(last.final)
        return not distance(final, first.point) and not _looks_fresh(lab, run, ending)

    if len(endings) > 1 and all(map(repeats_final, endings)):
        ending = endings[0]
        message = "the old episode's final observation stands in place of the new one's first"
        return run.breach(ending.following, ending.row, message)
    return landmarks.stale_start(lab, [(run, e.following, e.row) for e in endings])


def _ends_again(lab: Lab, run: Recording, endings: list[Ending]) -> Divergence | None:
    """A row that ends at every step from here on, where no sampled episode ends at its first."""
    sampled = starts_run(lab).frames
    if any(b.ended for a, b in itertools.pairwise(sampled) if isinstance(a.call, Reset)):
        return None
    for ending in endings:
        following = run.frames[ending.following + 1 : ending.following + 5]
        if len(following) > 2 and all(ending.row in frame.ended for frame in following):
            tried = (lab.attempt([Reset(lab.seed + n), f.call]) for n, f in enumerate(following))
            if any(ending.row in first.frames[-1].ended for first in tried):
                continue  # the action that is held down ends any episode at once
            message = f"the row {ending.kind} at call {ending.tick + 1}, and goes on ending"
            return run.breach(ending.following + 1, ending.row, message)
    return None


def _solitary_runs(lab: Lab) -> Iterator[Recording]:
    """Runs in which no other row draws from a row's stream: if it is shared, those of one row."""
    if not streams.per_row(lab) and 1 not in neighbours.widths(lab) and len(lab.rows) > 1:
        raise NotExercised("its rows share a stream, and a batch of one row is not to be had")
    num_envs = None if streams.per_row(lab) else 1
    run = runs.main(lab, num_envs)
    yield run
    # A counter that is never cleared shows when the time limit strikes, however late that is.
    cut = any(seen.truncated for frame in run.frames for seen in frame.rows)
    if (not cut or leads.can_search(lab)) and runs.may_run_long(lab, run):
        yield runs.main(lab, num_envs, long=True)


def _trials(lab: Lab, run: Recording, first_run: bool) -> list[Ending]:
    """The first ending of each kind, the one before the first truncation, and each row's last."""
    endings = runs.endings(lab, run, followed=1)
    chosen = runs.first_of_each_kind(lab, endings) if first_run else []
    cut = next((e for e in endings if "truncated" in e.kind and e.began > 0), None)
    before = [e for e in endings if cut and (e.row, e.following) == (cut.row, cut.began)]
    if lab.traits.slow_start:
        return chosen
    lasts = {ending.row: ending for ending in endings if first_run}.values()
    return list(dict.fromkeys([*chosen, *before, *lasts, *leads.suspect_endings(lab, run)]))


@shared
def against_explicit(lab: Lab) -> Found:
    """Replay a run, with an unseeded reset in place of the call that restarts a row."""
    tolerance(lab)
    runs.endings(lab, followed=1)
    unless_broken(lab, reseeding.unseeded_resets, history.forgets_steps, neighbours.undisturbed)
    found, compared = Found(), False
    for number, run in enumerate(_solitary_runs(lab)):
        for ending in _trials(lab, run, number == 0):
            script = _through_next_episode(lab, run, ending)
            script[ending.following] = Reset()
            other = lab.play(script, run.num_envs)
            gaps = compare(lab, other, run, [ending.row], start=ending.following)
            if not _draws_alike(lab, run, other, ending, gaps):
                continue
            compared = True
            context = "compared with a run that resets the row explicitly"
            if breach := accuse(lab, other, run, gaps, context):
                found.append((_fault(lab, run, other, ending, gaps[0]), ending.kind, breach))
    if not compared:
        raise NotExercised("its steps draw random numbers, so a reset cannot stand in for one")
    return found


def _through_next_episode(lab: Lab, run: Recording, ending: Ending) -> Script:
    ends = (e.tick for e in runs.endings(lab, run) if e.row == ending.row and e.tick > ending.tick)
    return run.script[: next(ends, len(run.frames)) + 1]


def _draws_alike(
    lab: Lab, run: Recording, other: Recording, ending: Ending, gaps: list[Gap]
) -> bool:
    """Whether the stream stands at the explicit reset where it stands at the autoreset."""
    if not streams.is_random(lab):
        return True
    if not gaps:
        return True
    tick, row, waits = ending.following, ending.row, lab.traits.autoreset is Autoreset.NEXT_STEP

    def moved(first: Script, second: Script) -> bool:
        ours, theirs = (streams.position(lab, script, run.num_envs) for script in (first, second))
        return streams.moved(lab, ours, theirs, [row])

    level = not moved(run.script[: tick + 1], other.script[: tick + 1])
    if waits and streams.per_row(lab):
        # A simulator may step all rows, noise and all, before it overwrites those that restart.
        return level or not streams.steps_draw(lab)
    if streams.steps_draw(lab):
        return False
    if gaps[0].tick > tick:
        return level
    if moved(run.script[: ending.began + 1], run.script[: ending.tick]):
        return False  # this very episode has drawn
    return level or _owes_nothing_to_the_last_step(lab, run, other, ending)


def _owes_nothing_to_the_last_step(
    lab: Lab, run: Recording, other: Recording, ending: Ending
) -> bool:
    """The step that ends an episode may draw, for its outcome, and so shift the next start."""
    tick, row = ending.following, ending.row
    start = run.at(tick, row).point
    if not landmarks.region(lab).holds(start) or same_draws(lab, start, other.at(tick, row).point):
        return True
    twice = lab.play([*other.script[: tick + 1], Reset()], run.num_envs)
    # After one more reset the stream stands elsewhere, so no start that follows from it is this.
    shifted = lab.play([run.script[0], Reset(), *run.script[1:]], run.num_envs)
    elsewhere = [(shifted, e.following) for e in runs.endings(lab, shifted, 1) if e.row == row]
    first = ending.began == 0 and elsewhere[:1]
    candidates = [(twice, tick + 1), *(first or ())]
    return starts_are_rich(lab) and any(
        not distance(start, r.at(t, row).point) for r, t in candidates
    )


def _fault(lab: Lab, run: Recording, other: Recording, ending: Ending, gap: Gap) -> Fault:
    tick, row = ending.following, ending.row
    if gap.tick == tick + 1 and lab.traits.autoreset is Autoreset.NEXT_STEP:
        twice = lab.play([*other.script[: tick + 1], Reset()], run.num_envs)
        if not distance(twice.at(tick + 1, row).point, other.at(tick + 1, row).point):
            return Fault.PENDING if not other.at(tick + 1, row).paid else Fault.LEAK
    if gap.tick > tick:
        return Fault.LEAK
    box, automatic = landmarks.region(lab), run.at(tick, row).point
    if box.holds(automatic) and not if_possible(past_shows, lab) and not ignored_action(lab):
        differs = ~np.isclose(automatic, other.at(tick, row).point)
        if differs[~box.fixed].mean() > 0.6 or not starts_are_rich(lab):
            return Fault.STREAM
    return Fault.START


@shared
def ignored_action(lab: Lab) -> Divergence | None:
    """With next-step autoreset, the action at the restart must make no difference."""
    if lab.traits.autoreset is not Autoreset.NEXT_STEP:
        return None
    run = runs.main(lab)
    for ending in runs.first_of_each_kind(lab, runs.endings(lab, run, followed=1)):
        tick, row, script = ending.following, ending.row, run.script[: ending.following + 4]
        call = script[tick]
        assert isinstance(call, Act)
        script[tick] = call.with_actions({row: lab.actions.other_than(call.rows[row])})
        other = lab.play(script)
        gaps = compare(lab, run, other, [row])
        if gaps and (streams.per_row(lab) or streams.in_step(lab, run, other, tick)):
            context = f"with another action at call {tick + 1}, where the row restarts"
            return accuse(lab, run, other, gaps, context)
    return None


@shared
def past_shows(lab: Lab) -> Found:
    """Two first episodes that differ in their actions must be followed by the same second one."""
    run = next(_solitary_runs(lab))
    ending = runs.endings(lab, run, followed=1)[0]
    tick, row = ending.following, ending.row
    for variant in (1, 2):
        past = runs.varied(lab, run.script[:tick], variant=variant)
        if lab.traits.autoreset is Autoreset.SAME_STEP:
            past = runs.varied(lab, run.script[: tick + 1], variant=variant)
        script = _through_next_episode(lab, run, ending)
        other = lab.play([*past, *script[len(past) :]], run.num_envs)
        ends = [e.tick for e in other.endings(lab.traits.autoreset) if e.row == row]
        if ends[:1] != [ending.tick]:
            continue
        ours, theirs = (
            streams.position(lab, r.script[: tick + 1], r.num_envs) for r in (run, other)
        )
        blind = streams.is_random(lab) and not streams.positions_tell(lab)
        if blind or streams.moved(lab, ours, theirs, [row]):
            continue
        starts = run.at(tick, row).point, other.at(tick, row).point
        if streams.is_random(lab) and not same_draws(lab, *starts):
            continue
        context = "when only the episode before got other actions"
        gaps = compare(lab, run, other, [row], tick, tick + 1, parts=[Part.OBSERVATION])
        fault = Fault.START if gaps else Fault.LEAK
        gaps = gaps or compare(lab, run, other, [row], tick + 1)
        breach = accuse(lab, run, other, gaps, context)
        return [(fault, "", breach)] if breach else []
    raise NotExercised("no two first episodes were alike enough to compare")


@shared
def faults(lab: Lab) -> Found:
    """What the first relation that finds anything finds."""
    if found := in_one_run(lab):
        return found
    if if_possible(reseeding.autoresets, lab):
        return []
    waits = lab.traits.autoreset is Autoreset.NEXT_STEP
    if waits and if_possible(finals.implausible, lab) is not None:
        return []  # the row restarted a step early, and so has drawn its start already
    explicit = if_possible(against_explicit, lab)
    if explicit or if_possible(neighbours.undisturbed, lab):
        return explicit or []
    unsure = explicit is None or not streams.per_row(lab)
    if unsure and (breach := if_possible(ignored_action, lab)):
        return [(Fault.START, "", breach)]
    return (if_possible(past_shows, lab) or []) if explicit is None else []


def breach_of(lab: Lab, fault: Fault) -> Divergence | None:
    return next((breach for kind, _, breach in faults(lab) if kind is fault), None)


def one_flag_only(lab: Lab) -> Divergence | None:
    """A restart that fails after one kind of ending, and works after another."""
    kinds = {ending.kind for ending in runs.endings(lab, followed=1)}
    if len(kinds) < 2:
        raise NotExercised(f"every episode that ended {kinds.pop()}")
    failed = {kind: b for fault, kind, b in in_one_run(lab) if fault is Fault.START}
    if not failed or failed.keys() >= {"terminated", "truncated"} & kinds:
        return None
    return next(iter(failed.values()))
