"""reset: what a masked reset does."""

from __future__ import annotations

from contextlib import suppress

from vecspec.spec.bench import Bench
from vecspec.spec.blame import Channel, Situation, on
from vecspec.spec.clause import MUST, SHOULD, Witness, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.reset.full import CALLS, FIRST_STEP
from vecspec.spec.clauses.witnesses import EVERY_ENDING, interleavings
from vecspec.spec.closed import runs
from vecspec.spec.closed.appearance import beginnings
from vecspec.spec.closed.chance import numbers, reseeding
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import (
    Twins,
    compare,
    own_channels,
    repeatability,
    tolerance,
)
from vecspec.spec.closed.differences import distance
from vecspec.spec.closed.exact import carrying, history, masks, neighbours, pasts
from vecspec.spec.closed.exact.neighbours import Disturbance
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect, Recording
from vecspec.spec.closed.relation import NOISY, if_possible, require, unless_broken
from vecspec.spec.probes.counters import ENDLESS
from vecspec.spec.program import Reset, Step, counters, program, steps
from vecspec.spec.values import difference
from vecspec.spec.verdicts import Basis, Divergence, NotExercised, Unsupported


def _coupled(lab: Lab) -> Divergence | None:
    found = neighbours.disturbances(lab)
    # Where the kit restarts the rows, it is the mask that disturbs their schedule.
    return found.get(Disturbance.ACTIONS) if lab.tends else neighbours.undisturbed(lab)


def _restarts(lab: Lab, trials: list[tuple[masks.Mask, Recording]]) -> Divergence | None:
    if found := if_possible(beginnings.looks_restarted, lab, trials):
        lab.basis = Basis.APPEARANCE
        return found
    with suppress(NotExercised):
        tolerance(lab)
        unless_broken(lab, _coupled, reseeding.unseeded_resets, history.forgets_steps)
        found = next(filter(None, (masks.equals_reset(lab, *trial) for trial in trials)), None)
        if not (found and carrying.has_curriculum(lab)):
            return found
    for rows, _ in trials if lab.edition >= 2 else ():
        found = if_possible(pasts.after_reset, lab, Reset(rows=rows))
        if found and not if_possible(pasts.after_reset, lab, Reset()):
            return found
    at = runs.calm(lab)
    chosen = ((run, row) for rows, run in trials for row in rows)
    beginnings.look_begun(lab, ((r.at(at - 1, n).point, r.at(at, n).point) for r, n in chosen))
    return None


@clause("reset/mask-restarts-chosen-rows", MUST, needs=[needs.PARTIAL_RESET])
class MaskRestartsChosenRows:
    """A masked reset restarts each chosen row once, and returns its first observation.

    Otherwise the caller starts a new episode on a row that is still in its old one.

    Example: A reset of row 1 alone puts it at its start and leaves its clock running, so it times
    out early.
    """

    answers_for = on(Situation.CHOSEN, *CALLS, Channel.OBSERVATION)
    masks = [(0,), (3,), (1, 2), (0, 3), (1, 2, 3)]
    calls = [call for rows in masks for call in (Step(), Reset(rows=rows))]
    witnesses = (
        program(counters(*[ENDLESS] * 4), *calls, Reset(rows=(1,)), Step()),
        program(counters(*[ENDLESS] * 9), Step(), Reset(rows=(8,)), Step()),  # past one byte
    )

    @closed(Basis.EXACT, needs.CLOSED)
    def chosen_rows_begin_anew(lab: Lab) -> Divergence | None:
        return _restarts(lab, masks.masked_runs(lab))


@clause("reset/mask-spares-other-rows", MUST, needs=[needs.PARTIAL_RESET])
class MaskSparesOtherRows:
    """A masked reset leaves the state and random stream of the rows outside the mask as they were.

    Otherwise a live episode is cut short with no done flag, and the learner bootstraps across the
    cut.

    Example: A reset of row 1 alone also sets the clocks of rows 0 and 2 to zero.
    """

    answers_for = (
        *on(Situation.SPARED, Channel.STEPS, Channel.RESTARTS),
        *on(Situation.AFTER_SPARED, *CALLS, Channel.OBSERVATION, Channel.RESEED),
    )
    calls = (Step(), Reset(rows=(1,)), Step(), Reset(seed=4, rows=(0,)), *steps(2))
    witnesses = (
        program(counters(9, 7, 11), *calls, Reset(rows=(0, 2)), Step()),
        Witness(program(counters(9, 7, 11), Step(), Reset(rows=()), Step()), may_refuse=True),
        interleavings(),
    )

    @closed(Basis.EXACT, needs.CLOSED)
    def other_rows_go_on(lab: Lab) -> Divergence | None:
        unless_broken(lab, _coupled)
        divergence = masks.spares(lab)
        if not (repeatability(lab).comparable and (streams.per_row(lab) or streams.is_quiet(lab))):
            lab.basis = Basis.APPEARANCE
        empty = lab.attempt([*runs.opening(lab)[: runs.calm(lab)], Reset(rows=())])
        if divergence is None and empty.error is None:
            return if_possible(
                masks.goes_on, lab, masks.with_reset(lab, Reset(rows=())), list(lab.rows)
            )
        return divergence

    @closed(Basis.CHANCE, needs.CLOSED, needs.SEEDS, edition=2)
    def other_rows_only_change_their_luck(lab: Lab) -> Divergence | None:
        tolerance(lab)
        if streams.per_row(lab) or streams.is_quiet(lab):
            return MaskSparesOtherRows.other_rows_go_on(lab)
        unless_broken(lab, _coupled, history.forgets_steps)
        return numbers.mask_disturbs(lab, masks.masked_runs(lab)[0][0])


@clause(
    "reset/mask-keeps-last-observation", MUST, needs=[needs.PARTIAL_RESET, needs.SAME_OBSERVATIONS]
)
class MaskKeepsLastObservation:
    """Where a masked reset returns a row outside the mask, it returns that row's last observation.

    The policy acts on what the reset returns. A zeroed or older observation gives a live row an
    action that was chosen for another state.

    Example: A reset of row 1 alone returns zeros for rows 0 and 2.
    """

    answers_for = on(Situation.SPARED, Channel.OBSERVATION)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        calls = (Reset(rows=(0,)), *steps(2), Reset(rows=(1,)), Reset(rows=(0,)), Step())
        run = bench.run(program(counters(5, 7, 2), *calls, Reset(rows=(1,)), Step()))
        if run and any(None in record.results for record in run.records):
            raise Unsupported("a masked reset returns only the chosen rows")

    @closed(Basis.SINGLE_RUN)
    def other_rows_show_their_last_observation(lab: Lab) -> Divergence | None:
        trials, at = masks.masked_runs(lab), runs.calm(lab)
        if Aspect.SPARED_ROWS not in trials[0][1].audited:
            raise Unsupported("a masked reset returns only the chosen rows")
        if Channel.OBSERVATION not in own_channels(lab):
            raise NotExercised("running statistics change the observations")
        for rows, run in trials:
            if divergence := run.audited[Aspect.SPARED_ROWS]:
                return divergence
            for row in (row for row in lab.rows if row not in rows):
                before, after = run.at(at - 1, row), run.at(at, row)
                noisy = repeatability(lab).twins is Twins.NOISE and after.point.any()
                allowed = if_possible(tolerance, lab) or lab.tolerance
                if distance(before.point, after.point) > allowed:
                    require(not (noisy or masks.observes_anew(lab, rows, row)), NOISY)
                    unless_broken(lab, masks.spares)
                    problem = difference(before.observation, after.observation)
                    return run.divergence(
                        at, row, f"this is not the row's last observation: {problem}"
                    )
        return None


def _after_endings(lab: Lab, holds: masks.AfterEnding, followed: int) -> Divergence | None:
    endings = runs.first_of_each_kind(lab, runs.endings(lab, followed=followed))
    return next(filter(None, (holds(lab, ending) for ending in endings)), None)


@clause("reset/mask-cancels-autoreset", MUST, needs=[needs.PARTIAL_RESET, needs.WAITS_AFTER_END])
class MaskCancelsAutoreset:
    """A masked reset cancels the pending autoreset of the rows that it restarts.

    Otherwise such a row is restarted a second time, in place of its first step.

    Example: Row 1 ends, and the caller resets it with a mask. The next step resets it again.
    """

    answers_for = on(Situation.CANCELLED_BY_MASK, *FIRST_STEP)
    probes = counters(2, 9, 2, endings=EVERY_ENDING)
    witnesses = (program(probes, *[*steps(2), Reset(rows=(0, 2))] * 3, *steps(2)),)

    @closed(Basis.EXACT, needs.CLOSED)
    def chosen_rows_step_next(lab: Lab) -> Divergence | None:
        tolerance(lab)
        unless_broken(
            lab,
            _coupled,
            MaskRestartsChosenRows.chosen_rows_begin_anew,
            history.forgets_steps,
            history.forgets_endings,
        )
        return _after_endings(lab, masks.cancels, 0)


@clause("reset/mask-keeps-pending-autoreset", MUST, needs=[needs.PARTIAL_RESET, needs.NEXT_STEP])
class MaskKeepsPendingAutoreset:
    """A masked reset leaves the pending autoreset of the rows outside the mask in place.

    Otherwise an ended row is stepped past its end.

    Example: Row 0 ends, and the caller resets row 1. The next step drives row 0 on, and does not
    restart it.
    """

    answers_for = on(Situation.AUTORESET_AFTER_SPARED, *CALLS, Channel.OBSERVATION)
    probes = counters(2, ENDLESS, 2, endings=EVERY_ENDING)
    witnesses = (
        program(probes, *[*steps(2), Reset(rows=(1,)), Step()] * 3, Step()),
        program(counters(2, 2, 2), *steps(2), Reset(rows=(1,)), *steps(2)),
    )

    @closed(Basis.EXACT, needs.CLOSED)
    def ended_rows_still_restart(lab: Lab) -> Divergence | None:
        unless_broken(lab, _coupled, masks.spares)
        return _after_endings(lab, masks.keeps_pending, 1)


@clause("reset/full-mask-equals-full-reset", MUST, needs=[needs.PARTIAL_RESET])
class FullMaskEqualsFullReset:
    """A mask that is set for every row does what a full reset does.

    A loop that resets its ended rows passes such a mask whenever they all end together.

    Example: All three rows end together. A reset with the mask `[True, True, True]` restarts none
    of them.
    """

    answers_for = on(Situation.FULL_MASK, *CALLS, Channel.OBSERVATION)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        width = bench.width(3)
        every = Reset(rows=tuple(range(width)))
        bench.judge(program(counters(*[2] * width), Step(), every, *steps(2), every, *steps(2)))

    @closed(Basis.EXACT, needs.CLOSED)
    def full_mask_restarts_every_row(lab: Lab) -> Divergence | None:
        unless_broken(lab, MaskRestartsChosenRows.chosen_rows_begin_anew)
        lab.complete(masks.try_mask(lab))
        rows = tuple(lab.rows)
        masked = masks.with_reset(lab, Reset(rows=rows))
        if repeatability(lab).comparable and not compare(
            lab, masks.with_reset(lab, Reset()), masked
        ):
            return None
        # With one stream, resetting row by row gives the same draws to other rows.
        return _restarts(lab, [(rows, masked)])


@clause("reset/empty-mask-is-accepted", SHOULD, needs=[needs.PARTIAL_RESET])
class EmptyMaskIsAccepted:
    """A mask that is set for no row is accepted, and does nothing.

    The plainest loop resets its ended rows after every step, and after most steps there are none.

    Example: A loop passes `terminated | truncated` as its mask after each step, and gets a
    `ValueError` when no row has ended.
    """

    answers_for = on(Situation.EMPTY_MASK, Channel.RAISED)
    witnesses = (
        program(counters(2, 5), Step(), Reset(rows=()), Step(), Reset(rows=()), *steps(2)),
    )

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def empty_mask_returns(lab: Lab) -> Divergence | None:
        lab.complete(masks.try_mask(lab))
        lab.play([*runs.opening(lab)[: runs.calm(lab)], Reset(rows=())])
        return None


@clause("reset/mask-is-honoured-or-refused", SHOULD, needs=[needs.OWN_STATE])
class MaskIsHonouredOrRefused:
    """A subject without partial reset refuses a mask, and does not restart every row in silence.

    Code that was written for a subject with masks would cut every live episode short.

    Example: The mask `[False, True]` is accepted without a word, and both rows restart.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        if not bench.profile.ignores_mask and not bench.traits.partial_reset:
            raise Unsupported("needs a subject that takes a mask")
        with bench.open(counters(5, 7, 11)) as run:
            bench.play(run, Reset(seed=11), Step())
            run.play(Reset(rows=(1,)))
            message = "The mask was accepted, and the rows outside it were restarted as well."
            bench.require(not bench.profile.ignores_mask, message, row=0)

    @closed(Basis.EXACT, needs.CLOSED)
    def mask_is_not_a_full_reset(lab: Lab) -> Divergence | None:
        if not lab.rig.profile.ignores_mask and not lab.traits.partial_reset:
            raise Unsupported("needs a subject that takes a mask")
        run = lab.complete(masks.try_mask(lab))
        if not masks.choices(lab):
            raise NotExercised("there is only one row")
        message = "the mask was accepted, and this row outside it was restarted as well"
        return run.divergence(runs.calm(lab), 0, message) if lab.rig.profile.ignores_mask else None
