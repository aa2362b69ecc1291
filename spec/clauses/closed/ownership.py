"""ownership, on a closed subject."""

from __future__ import annotations

from vecspec.spec.clauses import ownership
from vecspec.spec.clauses.closed.values import audited_runs
from vecspec.spec.closed import runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.gaps import gaps
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect, Breach, Recording
from vecspec.spec.closed.relation import CLOSED, audited, relation, unless_broken
from vecspec.spec.closed.repeating import tolerance
from vecspec.spec.closed.session import Session
from vecspec.spec.finding import NotExercised
from vecspec.spec.program import Reset


@relation(ownership.returned_values_stay_put, CLOSED)
def held_values_do_not_change(lab: Lab) -> Breach | None:
    return audited(Aspect.KEPT, audited_runs(lab))


def _against_main(lab: Lab, run: Recording, context: str) -> Breach | None:
    main, allowed = runs.main(lab), tolerance(lab)
    found = gaps(main, run, allowed)
    if found and gaps(main, lab.play(run.script, tag="again"), allowed):
        raise NotExercised("runs with one seed do not always repeat, so they prove nothing")
    return run.breach(found[0].tick, found[0].row, f"{context}, {found[0]}") if found else None


@relation(ownership.writing_to_results_is_harmless, CLOSED)
def overwritten_values_are_not_missed(lab: Lab) -> Breach | None:
    tolerance(lab)
    unless_broken(lab, held_values_do_not_change)
    run = lab.attempt(runs.opening(lab), tag="overwritten")
    context = "when the caller writes over each call's results and arguments"
    if run.error:
        return run.breach(
            len(run.frames) - 1, None, f"{context}, the next {run.error.message[:-1]}"
        )
    return _against_main(lab, run, context)


@relation(ownership.actions_are_not_mutated, CLOSED)
def actions_stay_as_given(lab: Lab) -> Breach | None:
    main, first = runs.main(lab), runs.first_step(lab)
    # Clipping in place shows only with actions that need it, and a subject may refuse those.
    large = Act(tuple(map(lab.actions.beyond_bounds, first.rows)))
    return audited(Aspect.ACTIONS, [main, lab.attempt([Reset(), large], tag="audited")])


@relation(ownership.reset_arguments_are_not_mutated, CLOSED)
def masks_and_seeds_stay_as_given(lab: Lab) -> Breach | None:
    if not (lab.traits.partial_reset or lab.traits.seed_list):
        raise NotExercised("its reset takes no mask and no list")
    return audited(Aspect.RESET_ARGUMENTS, audited_runs(lab))


@relation(ownership.instances_are_independent, CLOSED)
def second_instance_changes_nothing(lab: Lab) -> Breach | None:
    tolerance(lab)
    script = runs.opening(lab)[:60]
    theirs = [Reset(lab.seed + 1000), *runs.varied(lab, script)[1:]]

    def drive(session: Session) -> None:
        session.do(script[0])
        second = Session(lab.rig, lab.outline, lab.outline.num_envs)
        session.blamed = lab.rig.clause
        second.start(lab.rig.clause)
        try:
            for tick, call in enumerate(script[1:]):
                ended = tick and second.recording.frames[-1].ended
                second.do(Reset() if lab.stops and ended else theirs[tick])
                session.do(call)
                if tick == len(script) - 4:
                    break
        finally:
            second.finish(orderly=True)
        for call in script[len(session.recording.frames) :]:
            session.do(call)

    run = lab.record("beside another", drive)
    context = "with a second instance in use between the calls"
    if run.error:
        return run.breach(len(run.frames) - 1, None, f"{context}, {run.error.message[:-1]}")
    return _against_main(lab, run, context)
