"""An autoreset, held against a replay in which an unseeded reset takes its place."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from vecspec.spec.blame import Channel
from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.actions import Act, Script
from vecspec.spec.closed.appearance import landmarks
from vecspec.spec.closed.chance import reseeding
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import accuse, compare, own_channels, tolerance
from vecspec.spec.closed.dialect.starts import same_draws, starts_are_rich
from vecspec.spec.closed.differences import Difference, equal, row_difference
from vecspec.spec.closed.exact import history, neighbours
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.recording import Episode, Recording
from vecspec.spec.closed.relation import NOISY, Fault, Faults, if_possible, require, unless_broken
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Avoided, Divergence, NotExercised


def _can_search(lab: Lab, run: Recording) -> bool:
    apart = len(run.rows) == 1 or (lab.traits.partial_reset and streams.per_row(lab))
    return lab.traits.autoreset is Autoreset.NEXT_STEP and bool(apart)


def suspect_endings(lab: Lab, run: Recording) -> list[Episode]:
    """For each row, the ending after which it first differs from a run with masked resets.

    State that outlives an episode may matter to one later episode in a hundred. This search
    accuses nobody, since the masks that it uses may be what is at fault.
    """
    if not _can_search(lab, run):
        return []
    script, places = _with_masks(run)
    suspects: list[Episode] = []
    with suppress(Avoided):
        masked, endings = lab.attempt(script, run.num_envs), run.endings(lab.traits.autoreset)
        for row, own in enumerate(places):
            played = ((ours, theirs) for ours, theirs in own if theirs < len(masked.frames))
            pairs = ((ours, run.at(ours, row), masked.at(theirs, row)) for ours, theirs in played)
            if diff := row_difference(pairs, row, tolerance(lab), own_channels(lab)):
                suspects += [e for e in endings if e.row == row and e.following <= diff.tick][-1:]
    return suspects


def _with_masks(run: Recording) -> tuple[Script, list[list[tuple[int, int]]]]:
    """The run with a masked reset for each autoreset, and each row's matching calls in the two."""
    calls, ticks = run.script, [0 for _ in run.rows]
    script = calls[:1]
    places: list[list[tuple[int, int]]] = [[] for _ in run.rows]
    while max(ticks) + 1 < len(calls):
        ended = tuple(row for row in run.rows if run.at(ticks[row], row).ended)
        for row in ended or run.rows:
            ticks[row] += 1
            places[row].append((ticks[row], len(script)))
        steps = (calls[tick] for tick in ticks)
        actions = (step.rows[row] for row, step in enumerate(steps) if isinstance(step, Act))
        script.append(
            Reset(rows=ended if len(ticks) > 1 else None) if ended else Act(tuple(actions))
        )
    return script, places


def _solitary_runs(lab: Lab) -> Iterator[Recording]:
    """Runs in which no other row draws from a row's stream: if it is shared, those of one row."""
    if not streams.per_row(lab) and 1 not in neighbours.widths(lab) and len(lab.rows) > 1:
        raise NotExercised("its rows share a stream, and a batch of one row is not to be had")
    num_envs = None if streams.per_row(lab) else 1
    run = runs.main(lab, num_envs)
    yield run
    # A counter that is never cleared shows when the time limit strikes, however late that is.
    cut = any("truncated" in ending.kind for ending in run.endings(lab.traits.autoreset))
    if (not cut or _can_search(lab, run)) and runs.may_run_long(lab, run):
        yield runs.main(lab, num_envs, long=True)


def _trials(lab: Lab, run: Recording, first_run: bool) -> list[Episode]:
    """The first ending of each kind, the one before the first truncation, and each row's last."""
    endings = runs.endings(lab, run, followed=1)
    chosen = runs.first_of_each_kind(lab, endings) if first_run else []
    cut = next((e for e in endings if "truncated" in e.kind and e.began > 0), None)
    before = [e for e in endings if cut and (e.row, e.following) == (cut.row, cut.began)]
    if first_run and not runs.is_short(lab, run):
        return chosen
    lasts = [*{ending.row: ending for ending in endings if first_run}.values()]
    further = [*before, *lasts[-lab.allowance.trials :], *suspect_endings(lab, run)]
    return list(dict.fromkeys([*chosen, *further]))


@shared
def against_explicit(lab: Lab) -> Faults:
    """Replay a run, with an unseeded reset in place of the call that restarts a row."""
    tolerance(lab)
    runs.endings(lab, followed=1)
    unless_broken(lab, reseeding.unseeded_resets, history.forgets_steps, neighbours.undisturbed)
    found, compared = Faults(), True
    for number, run in enumerate(_solitary_runs(lab)):
        for ending in _trials(lab, run, number == 0):
            script = _through_next_episode(lab, run, ending)
            script[ending.following] = Reset()
            other = lab.play(script, run.num_envs)
            diffs = compare(lab, other, run, [ending.row], start=ending.following)
            if not _draws_alike(lab, run, other, ending, diffs):
                compared = False
                continue
            context = "compared with a run that resets the row explicitly"
            if divergence := accuse(lab, other, run, diffs, context):
                found.append((_fault(lab, run, other, ending, diffs[0]), ending.kind, divergence))
    require(found or compared, NOISY)
    return found


def _through_next_episode(lab: Lab, run: Recording, ending: Episode) -> Script:
    ends = (e.tick for e in runs.endings(lab, run) if e.row == ending.row and e.tick > ending.tick)
    return run.script[: min(next(ends, len(run.frames)), ending.tick + len(runs.opening(lab))) + 1]


def _draws_alike(
    lab: Lab, run: Recording, other: Recording, ending: Episode, diffs: list[Difference]
) -> bool:
    """Whether the stream stands at the explicit reset where it stands at the autoreset."""
    if not streams.is_random(lab):
        return True
    if not diffs:
        return True
    tick, row, waits = ending.following, ending.row, lab.traits.autoreset is Autoreset.NEXT_STEP

    def moved(first: Script, second: Script) -> bool:
        ours, theirs = (streams.position(lab, script, run.num_envs) for script in (first, second))
        return streams.moved(lab, ours, theirs, [row])

    level = not moved(run.script[: tick + 1], other.script[: tick + 1])
    if waits and streams.per_row(lab):
        # A simulator may step all rows, noise and all, before it overwrites those that restart.
        return level or not streams.steps_draw(lab)
    if streams.steps_draw(lab):  # in a batch of one row, the stream is that row's own
        return waits and level and lab.edition >= 2 and streams.positions_tell(lab)
    if diffs[0].tick > tick:
        return level
    if moved(run.script[: ending.began + 1], run.script[: ending.tick]):
        return False  # this very episode has drawn
    return level or _owes_nothing_to_the_last_step(lab, run, other, ending)


def _owes_nothing_to_the_last_step(
    lab: Lab, run: Recording, other: Recording, ending: Episode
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
    return starts_are_rich(lab) and any(equal(start, r.at(t, row).point) for r, t in candidates)


def _fault(lab: Lab, run: Recording, other: Recording, ending: Episode, diff: Difference) -> Fault:
    tick, row = ending.following, ending.row
    if diff.tick == tick + 1 and lab.traits.autoreset is Autoreset.NEXT_STEP:
        twice = lab.play([*other.script[: tick + 1], Reset()], run.num_envs)
        if equal(twice.at(tick + 1, row).point, other.at(tick + 1, row).point):
            return Fault.PENDING if not other.at(tick + 1, row).paid else Fault.LEAK
    if diff.tick > tick:
        return Fault.LEAK
    box, automatic = landmarks.region(lab), run.at(tick, row).point
    if box.holds(automatic) and not if_possible(past_shows, lab) and not ignored_action(lab):
        differs = ~np.isclose(automatic, other.at(tick, row).point)
        if differs[~box.fixed].mean() > limits.REDRAWN or not starts_are_rich(lab):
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
        other = lab.play(runs.with_other_action(lab, script, tick, row))
        diffs = compare(lab, run, other, [row])
        if diffs and (streams.per_row(lab) or streams.in_step(lab, run, other, tick)):
            context = f"with another action at call {tick + 1}, where the row restarts"
            return accuse(lab, run, other, diffs, context)
    return None


@shared
def past_shows(lab: Lab) -> Faults:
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
        diffs = compare(lab, run, other, [row], tick, tick + 1, channels=[Channel.OBSERVATION])
        fault = Fault.START if diffs else Fault.LEAK
        diffs = diffs or compare(lab, run, other, [row], tick + 1)
        divergence = accuse(lab, run, other, diffs, context)
        return [(fault, "", divergence)] if divergence else []
    raise NotExercised("no two first episodes were alike enough to compare")
