"""reset, on a closed subject: masks."""

from __future__ import annotations

from functools import partial

from vecspec.spec.clauses import reset_explicit as explicit
from vecspec.spec.closed import history, masks, neighbours, reseeding, runs
from vecspec.spec.closed.gaps import Part, distance
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect, Breach, Recording
from vecspec.spec.closed.relation import CLOSED, first_breach, if_possible, relation, unless_broken
from vecspec.spec.closed.repeating import Twins, compare, own_parts, repeatability, tolerance
from vecspec.spec.finding import NotExercised, Unsupported
from vecspec.spec.program import Reset
from vecspec.spec.trees import difference


def _coupled(lab: Lab) -> Breach | None:
    found = neighbours.disturbances(lab)
    # Where the kit restarts the rows, it is the mask that disturbs their schedule.
    return found[neighbours.Disturbance.ACTIONS] if lab.tends else neighbours.undisturbed(lab)


def _restarts(lab: Lab, trials: list[tuple[masks.Rows, Recording]]) -> Breach | None:
    def equals_reset(lab: Lab) -> Breach | None:
        tolerance(lab)
        unless_broken(lab, _coupled, reseeding.unseeded_resets, history.forgets_steps)
        found = (masks.equals_reset(lab, rows, run) for rows, run in trials)
        return next(filter(None, found), None)

    return first_breach(lab, partial(masks.looks_restarted, trials=trials), equals_reset)


@relation(explicit.mask_restarts_chosen_rows, CLOSED)
def chosen_rows_begin_anew(lab: Lab) -> Breach | None:
    return _restarts(lab, masks.masked_runs(lab))


@relation(explicit.mask_spares_other_rows, CLOSED)
def other_rows_go_on(lab: Lab) -> Breach | None:
    unless_broken(lab, _coupled)
    breach = masks.spares(lab)
    empty = lab.attempt([*runs.opening(lab)[: runs.calm(lab)], Reset(rows=())])
    if breach is None and empty.error is None:
        return if_possible(
            masks.goes_on, lab, masks.with_reset(lab, Reset(rows=())), list(lab.rows)
        )
    return breach


@relation(explicit.mask_keeps_last_observation)
def other_rows_show_their_last_observation(lab: Lab) -> Breach | None:
    trials, at = masks.masked_runs(lab), runs.calm(lab)
    if Aspect.SPARED_ROWS not in trials[0][1].audited:
        raise Unsupported("a masked reset returns only the chosen rows")
    if Part.OBSERVATION not in own_parts(lab):
        raise NotExercised("running statistics change the observations")
    for rows, run in trials:
        if breach := run.audited[Aspect.SPARED_ROWS]:
            return breach
        for row in (row for row in lab.rows if row not in rows):
            before, after = run.at(at - 1, row), run.at(at, row)
            noisy = repeatability(lab).twins is Twins.NOISE and after.point.any()
            allowed = if_possible(tolerance, lab) or lab.tolerance
            if distance(before.point, after.point) > allowed:
                if noisy:
                    raise NotExercised("its observations are noisy")
                unless_broken(lab, masks.spares)
                problem = difference(before.observation, after.observation)
                return run.breach(at, row, f"this is not the row's last observation: {problem}")
    return None


def _after_endings(lab: Lab, holds: masks.AfterEnding, followed: int) -> Breach | None:
    endings = runs.first_of_each_kind(lab, runs.endings(lab, followed=followed))
    return next(filter(None, (holds(lab, ending) for ending in endings)), None)


@relation(explicit.mask_cancels_autoreset, CLOSED)
def chosen_rows_step_next(lab: Lab) -> Breach | None:
    tolerance(lab)
    unless_broken(
        lab, _coupled, chosen_rows_begin_anew, history.forgets_steps, history.forgets_endings
    )
    return _after_endings(lab, masks.cancels, 0)


@relation(explicit.mask_keeps_pending_autoreset, CLOSED)
def ended_rows_still_restart(lab: Lab) -> Breach | None:
    unless_broken(lab, _coupled, masks.spares)
    return _after_endings(lab, masks.keeps_pending, 1)


@relation(explicit.full_mask_equals_full_reset, CLOSED)
def full_mask_restarts_every_row(lab: Lab) -> Breach | None:
    unless_broken(lab, chosen_rows_begin_anew)
    lab.complete(masks.try_mask(lab))
    rows = tuple(lab.rows)
    masked = masks.with_reset(lab, Reset(rows=rows))
    if repeatability(lab).comparable and not compare(lab, masks.with_reset(lab, Reset()), masked):
        return None
    # With one stream, resetting row by row gives the same draws to other rows.
    return _restarts(lab, [(rows, masked)])


@relation(explicit.empty_mask_is_accepted, CLOSED)
def empty_mask_returns(lab: Lab) -> Breach | None:
    lab.complete(masks.try_mask(lab))
    lab.play([*runs.opening(lab)[: runs.calm(lab)], Reset(rows=())])
    return None


@relation(explicit.mask_is_honoured_or_refused, CLOSED)
def mask_is_not_a_full_reset(lab: Lab) -> Breach | None:
    if not lab.rig.profile.ignores_mask and not lab.traits.partial_reset:
        raise Unsupported("needs a subject that takes a mask")
    run = lab.complete(masks.try_mask(lab))
    if not masks.choices(lab):
        raise NotExercised("there is only one row")
    message = "the mask was accepted, and this row outside it was restarted as well"
    return run.breach(runs.calm(lab), 0, message) if lab.rig.profile.ignores_mask else None
