"""ownership: arguments and results."""

from __future__ import annotations

from vecspec.spec.blame import Channel, Feature, Situation, on
from vecspec.spec.clause import MUST, SHOULD, Witness, clause, closed
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.witnesses import EVERY_ENDING, boundaries, on_layouts, wild_actions
from vecspec.spec.closed import runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.dialect.repeating import tolerance
from vecspec.spec.closed.differences import differences
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect, Recording
from vecspec.spec.closed.relation import unless_broken
from vecspec.spec.closed.single_run.audited import audit_of, audited_runs
from vecspec.spec.probes.counters import Quirk
from vecspec.spec.probes.layouts import Layout
from vecspec.spec.program import Overwrite, Program, Reset, Step, counters, program, steps
from vecspec.spec.verdicts import Basis, Divergence, NotExercised

LAYOUTS: tuple[Layout, ...] = ("stamp", {"a": "stamp", "b": "image"}, {"a": {"b": "stamp"}})


@clause("ownership/returned-values-stay-put", MUST, needs=[needs.OWNED_RESULTS])
class ReturnedValuesStayPut:
    """Later calls do not change what an earlier call returned.

    A rollout that keeps a list of observations ends up with many views of the last one.

    Example: The caller keeps the rewards of step 1, and after step 2 that array holds the new ones.
    """

    answers_for = on(Situation.ANY, Channel.KEPT)
    witnesses = (
        on_layouts(quirks=(Quirk.SPARSE_INFOS,)),
        *map(on_layouts, LAYOUTS[1:]),
        on_layouts(["stamp", "discrete"]),
    )

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def held_values_do_not_change(lab: Lab) -> Divergence | None:
        return audit_of(Aspect.KEPT, audited_runs(lab))


def _overwritten(plain: Program) -> Program:
    first, *others = plain.calls
    calls = (first, Reset(rows=(0,)), *others)
    return plain.with_calls(c for call in calls for c in (call, Overwrite()))


def against_main(lab: Lab, run: Recording, context: str) -> Divergence | None:
    main, allowed = runs.main(lab), tolerance(lab)
    found = differences(main, run, allowed)
    if found and differences(main, lab.play(run.script, tag="again"), allowed):
        raise NotExercised("runs with one seed do not always repeat, so they prove nothing")
    return run.divergence(found[0].tick, found[0].row, f"{context}, {found[0]}") if found else None


@clause("ownership/writing-to-results-is-harmless", MUST, needs=[needs.OWNED_RESULTS])
class WritingToResultsIsHarmless:
    """Once a call has returned, writing to its results or arguments does not change the env.

    Callers normalise observations and combine flags in place.

    Example: The caller clears the returned `terminated` in place. The env reads that array at its
    next step, and skips the autoreset.
    """

    answers_for = on(Feature.OVERWRITE)
    witnesses = tuple(_overwritten(on_layouts(layout)) for layout in LAYOUTS[:2])

    @closed(Basis.EXACT, needs.CLOSED)
    def overwritten_values_are_not_missed(lab: Lab) -> Divergence | None:
        tolerance(lab)
        unless_broken(lab, ReturnedValuesStayPut.held_values_do_not_change)
        run = lab.attempt(runs.opening(lab), tag="overwritten")
        context = "when the caller writes over each call's results and arguments"
        if run.error:
            return run.divergence(
                len(run.frames) - 1, None, f"{context}, the next {run.error.message[:-1]}"
            )
        return against_main(lab, run, context)


@clause("ownership/actions-are-not-mutated", MUST, needs=[needs.OWN_STATE])
class ActionsAreNotMutated:
    """A step leaves the caller's actions as they were.

    The caller stores them after the step, beside the log-probabilities of the original ones.

    Example: The step clips the actions in place, and the caller's 1.7 has become 1.
    """

    answers_for = on(Situation.ANY, Channel.ACTIONS_GIVEN)
    witnesses = (
        *(on_layouts(action=one) for one in ("control", "wide-control", "discrete-start")),
        on_layouts(action={"a": "control", "b": "discrete"}),
        Witness(wild_actions(), may_refuse=True),  # only these show a clip in place
    )

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def actions_stay_as_given(lab: Lab) -> Divergence | None:
        main, first = runs.main(lab), runs.first_step(lab)
        # Clipping in place shows only with actions that need it, and a subject may refuse those.
        large = Act(tuple(map(lab.actions.beyond_bounds, first.rows)))
        return audit_of(Aspect.ACTIONS, [main, lab.attempt([Reset(), large], tag="audited")])


@clause("ownership/reset-arguments-are-not-mutated", MUST, needs=[needs.OWN_STATE])
class ResetArgumentsAreNotMutated:
    """A reset leaves the caller's mask, options and seed list as they were.

    If the mask is taken out of the options, passing the same dict again resets every row.

    Example: After `reset(options=options)`, the key `reset_mask` is gone from the caller's dict.
    """

    answers_for = on(Situation.ANY, Channel.RESET_ARGUMENTS)
    options = {"level": 3, "goal": {"x": 0.5}}
    calls = (Reset(seed=(4, 9, 2), options=options), *steps(2), Reset(rows=(1,)), Step())
    witnesses = (program(counters(2, 5, 7), *calls, Reset(3, (0, 2), options), Step()),)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def masks_and_seeds_stay_as_given(lab: Lab) -> Divergence | None:
        if not (lab.traits.partial_reset or lab.traits.seed_list):
            raise NotExercised("its reset takes no mask and no list")
        return audit_of(Aspect.RESET_ARGUMENTS, audited_runs(lab))


@clause(
    "ownership/final-observation-survives-reuse",
    SHOULD,
    needs=[needs.SAME_STEP, needs.FINAL_OBSERVATION, needs.SAME_OBSERVATIONS],
)
class FinalObservationSurvivesReuse:
    """The final observation is right even if the sub-env writes every observation into one array.

    The autoreset overwrites that array with the next episode's start. Some libraries regard the
    reuse as the sub-env's fault, but simulators commonly return a view of their state.

    Example: A sub-env returns its own state array. It is kept as `final_obs` without a copy, and
    the reset writes the start into it.
    """

    answers_for = on(Quirk.REUSES_ARRAYS, Channel.FINAL_OBSERVATION)
    witnesses = tuple(
        on_layouts(layout, quirks=(Quirk.REUSES_ARRAYS,), endings=EVERY_ENDING)
        for layout in LAYOUTS
    )


@clause("ownership/observations-survive-reuse", SHOULD, needs=[needs.SAME_OBSERVATIONS])
class ObservationsSurviveReuse:
    """Returned observations are not views of an array that the sub-env goes on writing to.

    A shortcut for one row, or for one leaf, hands the sub-env's own array to the caller.

    Example: A batch of one row returns `observation[None]`, which changes when the sub-env steps
    again.
    """

    answers_for = on(Quirk.REUSES_ARRAYS, Channel.OBSERVATION, Channel.KEPT, Channel.RAISED)
    witnesses = (
        *(on_layouts(layout, quirks=(Quirk.REUSES_ARRAYS,)) for layout in LAYOUTS[:2]),
        program(counters(3, quirks=(Quirk.REUSES_ARRAYS,)), *steps(5)),
    )


@clause("ownership/infos-survive-reuse", SHOULD, needs=[needs.INFOS])
class InfosSurviveReuse:
    """Infos are right, and stay so, even if the sub-env refills one dict at every call.

    Otherwise the autoreset replaces the final info, and the next step rewrites this one's.

    Example: A sub-env clears its one info dict at each reset, which empties the `final_info` that
    was just kept.
    """

    answers_for = on(Quirk.REUSES_INFO)
    witnesses = (boundaries(quirks=(Quirk.REUSES_INFO,), endings=EVERY_ENDING),)
