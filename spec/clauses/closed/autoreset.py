"""reset, on a closed subject: how episodes end and begin."""

from __future__ import annotations

import copy
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gymnasium.vector import VectorEnv

from vecspec.spec.clauses import reset_automatic as automatic
from vecspec.spec.clauses import reset_explicit as explicit
from vecspec.spec.closed import (
    finals,
    history,
    landmarks,
    modes,
    neighbours,
    restarts,
    runs,
    single_env,
)
from vecspec.spec.closed.gaps import Part, distance
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect, Breach, Recording, shown
from vecspec.spec.closed.relation import (
    CLOSED,
    Relation,
    audited,
    first_breach,
    if_possible,
    relation,
    unless_broken,
)
from vecspec.spec.closed.repeating import own_parts
from vecspec.spec.closed.restarts import Fault
from vecspec.spec.closed.starts import samples, starts_are_rich, starts_run
from vecspec.spec.finding import NotExercised, Unsupported
from vecspec.spec.traits import Autoreset
from vecspec.spec.trees import difference


def _by_appearance(lab: Lab, suspect: Relation) -> Breach | None:
    """What only looks wrong may be the task, and the single env has the last word on that."""
    breach = suspect(lab)
    if breach is None or lab.rig.source.takes != "num_envs":
        return breach
    if not lab.rig.settings.against:
        hint = " If the task really does that, --against its single env shows so."
        return replace(breach, message=breach.message + hint)
    with suppress(NotExercised):
        return single_env.disagreement(lab) and breach
    return breach


def _frozen_row(run: Recording) -> Breach | None:
    pairs = list(zip(run.frames, run.frames[1:], strict=False))
    moves = [
        sum(bool(distance(a.rows[row].point, b.rows[row].point)) for a, b in pairs)
        for row in run.rows
    ]
    lively = [count for count in moves if count]
    if len(pairs) >= 8 and lively and 0 in moves and min(lively) >= 0.9 * len(pairs):
        message = f"in {len(pairs)} steps its observation never changed, and the others' always did"
        return run.breach(len(pairs), moves.index(0), message)
    return None


@relation(automatic.step_advances_each_row_once, CLOSED)
def no_row_stands_still(lab: Lab) -> Breach | None:
    wider = (if_possible(neighbours.at_width, lab, width) for width in neighbours.widths(lab))
    return next(filter(None, map(_frozen_row, filter(None, [runs.main(lab), *wider]))), None)


@relation(automatic.episode_ends_when_row_says, CLOSED)
def endings_are_flagged(lab: Lab) -> Breach | None:
    if breach := audited(Aspect.FLAG_SHAPE, [runs.main(lab)]):
        return breach
    if breach := if_possible(_by_appearance, lab, landmarks.silent_restart):
        return breach
    runs.endings(lab)
    return None


@relation(automatic.done_is_the_union, CLOSED)
def done_agrees_with_the_flags(lab: Lab) -> Breach | None:
    runs.endings(lab)
    return audited(Aspect.DONE, [runs.main(lab)])


@relation(automatic.either_flag_ends_episode, CLOSED)
def every_kind_of_ending_restarts(lab: Lab) -> Breach | None:
    return restarts.one_flag_only(lab)


@relation(automatic.ending_step_keeps_reward)
def truncation_does_not_zero_the_reward(lab: Lab) -> Breach | None:
    return _by_appearance(lab, _unpaid_truncations)


def _unpaid_truncations(lab: Lab) -> Breach | None:
    run = runs.main(lab)
    ends = [(e.tick, e.row) for e in runs.endings(lab, run)]
    # A task may pay nothing for a terminal state. A time limit is no part of the task.
    cut = [place for place in ends if not run.at(*place).terminated]
    paid = [new.paid for _, new in landmarks.ordinary_steps(lab, run)]
    if len(cut) >= 3 and len(paid) >= 20 and all(paid) and not any(run.at(*p).paid for p in cut):
        return run.breach(*cut[0], "every truncated step pays nothing, and no ordinary step does")
    if not any(run.at(*place).paid for place in ends):
        raise NotExercised("no ending step paid anything, which may be the task: use --against")
    return None


@relation(automatic.ending_step_returns_final_observation)
def ending_step_shows_the_old_episode(lab: Lab) -> Breach | None:
    runs.endings(lab)
    unless_broken(lab, _flags_clear)
    return _by_appearance(lab, finals.implausible)


@relation(automatic.next_step_restarts_row)
@relation(automatic.same_step_restarts_row)
def autoreset_equals_explicit_reset(lab: Lab) -> Breach | None:
    unless_broken(lab, restarts.one_flag_only)
    if breach := restarts.breach_of(lab, Fault.START):
        return breach
    if if_possible(restarts.against_explicit, lab) is None:
        run, box = runs.main(lab), landmarks.region(lab)
        ends = runs.endings(lab, run, followed=1)
        if all(box.holds(run.at(ending.tick - 1, ending.row).point) for ending in ends):
            raise NotExercised("a first observation cannot be told from a later one")
    return None


def _not_restarted(lab: Lab) -> Breach | None:
    found = restarts.in_one_run(lab)
    return next((breach for fault, _, breach in found if fault is Fault.START), None)


@relation(automatic.next_step_pays_nothing)
def restart_pays_nothing(lab: Lab) -> Breach | None:
    run = runs.main(lab)
    places = [(ending.following, ending.row) for ending in runs.endings(lab, run, followed=1)]
    rewards = {shown(run.at(*place).reward) for place in places}
    before = {shown(run.at(tick - 1, row).reward) for tick, row in places}
    if lab.traits.wrapper and len(rewards) == 1 and not rewards & before:
        return None  # a wrapper that shifts all rewards shifts this zero too
    for tick, row in places:
        if run.at(tick, row).paid:
            unless_broken(lab, restarts.one_flag_only)
            now, last = (shown(run.at(t, row).reward) for t in (tick, tick - 1))
            message = f"the step that restarts the row paid {now}, after {last} at the ending step"
            return run.breach(tick, row, message)
    return None


def _flags_clear(lab: Lab) -> Breach | None:
    run = runs.main(lab)
    for ending in runs.endings(lab, run, followed=1):
        seen = run.at(ending.following, ending.row)
        if seen.ended and ending.following > ending.tick:
            message = f"the step that restarts the row says {seen.flags}"
            return run.breach(ending.following, ending.row, message)
    return None


@relation(automatic.next_step_clears_flags, CLOSED)
def restart_sets_no_flag(lab: Lab) -> Breach | None:
    unless_broken(lab, _not_restarted)
    return _flags_clear(lab)


@relation(automatic.same_step_keeps_final_observation)
def final_observation_is_the_old_episodes(lab: Lab) -> Breach | None:
    def own_row(lab: Lab) -> Breach | None:
        return neighbours.disturbances(lab).get(neighbours.Disturbance.FINAL)

    runs.endings(lab)
    unless_broken(lab, _not_restarted)
    return finals.missing(lab) or first_breach(
        lab,
        finals.untransformed,
        finals.unscaled,
        partial(_by_appearance, suspect=finals.implausible),
        own_row,
    )


@relation(automatic.final_data_only_for_ended_rows, CLOSED)
def live_rows_have_no_final_observation(lab: Lab) -> Breach | None:
    run = runs.main(lab)
    runs.endings(lab, run)
    for tick, frame in enumerate(run.frames):
        for row, seen in enumerate(frame.rows):
            if seen.final is not None and not seen.ended:
                return run.breach(
                    tick, row, "there is a final observation, but the row did not end"
                )
    return None


@relation(automatic.disabled_never_restarts, CLOSED)
def ended_rows_wait(lab: Lab) -> Breach | None:
    run, counter = runs.scout(lab), if_possible(landmarks.clock, lab)
    if counter is None and lab.rig.profile.observed_mode is None:
        runs.endings(lab)
        raise NotExercised("a first observation cannot be told from a later one")
    for ending in runs.endings(lab, run) if counter else ():
        for tick in range(ending.tick, min(ending.tick + 2, len(run.frames))):
            before, point = (run.at(t, ending.row).point for t in (tick - 1, tick))
            rewound = counter and counter.reads(point) == 0 and point.any()
            if rewound and landmarks.jumped_to_a_start(lab, before, point):
                return run.breach(tick, ending.row, "the row's count of steps is back at its start")
    return if_possible(modes.restarts_unasked, lab)


@relation(automatic.declared_mode_is_real, CLOSED)
def declared_mode_is_observed(lab: Lab) -> Breach | None:
    declared, real = lab.rig.profile.declared.autoreset, lab.rig.profile.observed_mode
    if declared is None:
        raise Unsupported("no mode is declared")
    ending = runs.endings(lab)[0]
    if real is None:
        raise NotExercised("its results do not show the mode")
    message = f"it declares {declared} autoreset, and does {real}"
    run = runs.scout(lab)
    tick = min(ending.tick + 1, len(run.frames) - 1)
    return None if real is declared else run.breach(tick, ending.row, message)


@relation(automatic.declared_mode_is_not_shared, CLOSED)
def shared_metadata_is_left_alone(lab: Lab) -> Breach | None:
    if lab.rig.profile.declared.autoreset is None:
        raise Unsupported("no mode is declared")
    before = copy.deepcopy(VectorEnv.metadata)
    problem, run = lab.using(lambda session: difference(before, VectorEnv.metadata))
    lab.complete(run)
    return Breach(f"VectorEnv.metadata has changed: {problem}.") if problem else None


@relation(automatic.nothing_leaks_into_next_episode)
def a_reset_wipes_the_past(lab: Lab) -> Breach | None:
    def explicit_reset(lab: Lab) -> Breach | None:
        unless_broken(lab, history.forgets_resets)
        return history.forgets_steps(lab)

    def autoreset(lab: Lab) -> Breach | None:
        if not lab.traits.restarts:
            raise NotExercised("no row restarts by itself")
        unless_broken(lab, _flags_clear, _pending_autoreset)
        breach = restarts.breach_of(lab, Fault.LEAK)
        if breach is None and if_possible(restarts.against_explicit, lab) is None:
            restarts.past_shows(lab)
        return breach

    return first_breach(lab, explicit_reset, history.forgets_without_seed, autoreset)


@relation(explicit.full_reset_restarts_every_row, CLOSED)
def every_row_begins_anew(lab: Lab) -> Breach | None:
    run, rich = starts_run(lab), if_possible(starts_are_rich, lab)
    if Part.OBSERVATION not in own_parts(lab):
        raise NotExercised("running statistics change the observations")
    ticks = [sample.tick for sample in samples(lab)[1:] if not run.frames[sample.tick - 1].ended]
    moved = [
        [
            tick
            for tick in ticks
            if distance(run.at(tick - 2, row).point, run.at(tick - 1, row).point)
        ]
        for row in run.rows
    ]
    # A few steps may lead back to a start, and then the next episode may well begin there.
    seeded = [sample.tick for sample in samples(lab) if sample.seed is not None]
    known = {seen.point.tobytes() for tick in [0, *seeded] for seen in run.frames[tick].rows}
    for row, among in enumerate(moved):
        kept = [t for t in among if not distance(run.at(t - 1, row).point, run.at(t, row).point)]
        new = [t for t in kept if rich or run.at(t, row).point.tobytes() not in known]
        if len(new) >= max(3 if rich else 8, len(among) / 2):
            return run.breach(kept[0], row, "the reset returned the row's last observation")
    if not any(moved):
        raise NotExercised("a first observation cannot be told from a later one")
    return None


def _pending_autoreset(lab: Lab) -> Breach | None:
    def seeded(lab: Lab) -> Breach | None:
        unless_broken(lab, history.forgets_resets, history.forgets_steps)
        return history.forgets_endings(lab)

    def unseeded(lab: Lab) -> Breach | None:
        if lab.traits.autoreset is not Autoreset.NEXT_STEP:
            raise NotExercised("no autoreset is ever pending")
        found = restarts.against_explicit(lab)
        return next((breach for fault, _, breach in found if fault is Fault.PENDING), None)

    return first_breach(lab, seeded, unseeded)


relation(explicit.full_reset_cancels_autoreset, CLOSED)(_pending_autoreset)
