"""ownership: who may write to what."""

from __future__ import annotations

import copy
from typing import Any

from vecspec.spec import needs
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.finding import NotExercised
from vecspec.spec.layouts import Layout, space_of
from vecspec.spec.probe import Quirk
from vecspec.spec.probe_env import ProbeEnv
from vecspec.spec.program import Overwrite, Reset, Step, counters, program, steps
from vecspec.spec.topics import Channel, Feature, Situation, on
from vecspec.spec.trees import difference
from vecspec.spec.witnesses import EVERY_ENDING, boundaries, on_layouts, short_tour, wild_actions

LAYOUTS: tuple[Layout, ...] = ("stamp", {"a": "stamp", "b": "image"}, {"a": {"b": "stamp"}})


@clause(
    "ownership/returned-values-stay-put",
    MUST,
    needs=[needs.OWNED_RESULTS],
    answers_for=on(Situation.ANY, Channel.KEPT),
)
def returned_values_stay_put(bench: Bench) -> None:
    """Later calls do not change what an earlier call returned.

    A rollout that keeps a list of observations ends up with many views of the last one.
    """
    pair: Layout = ["stamp", "discrete"]
    for layout in (*LAYOUTS, pair):
        bench.run(on_layouts(layout, quirks=(Quirk.SPARSE_INFOS,) * (layout == "stamp")))


@clause(
    "ownership/writing-to-results-is-harmless",
    MUST,
    needs=[needs.OWNED_RESULTS],
    answers_for=on(Feature.OVERWRITE),
)
def writing_to_results_is_harmless(bench: Bench) -> None:
    """Once a call has returned, writing to its results or arguments does not change the env.

    Callers normalise observations and combine flags in place.
    """
    for layout in LAYOUTS[:2]:
        plain = on_layouts(layout)
        first, *others = plain.calls
        calls = (first, Reset(rows=(0,)), *others)
        bench.run(plain.with_calls(c for call in calls for c in (call, Overwrite())))


@clause(
    "ownership/actions-are-not-mutated",
    MUST,
    answers_for=on(Situation.ANY, Channel.ACTIONS_GIVEN),
)
def actions_are_not_mutated(bench: Bench) -> None:
    """A step leaves the caller's actions as they were.

    The caller stores them after the step, beside the log-probabilities of the original ones.
    """
    nested: Layout = {"a": "control", "b": "discrete"}
    for layout in ("control", "wide-control", "discrete-start", nested):
        bench.run(on_layouts(action=layout))
    bench.run(wild_actions(), may_refuse=True)  # only these show a clip in place


@clause(
    "ownership/reset-arguments-are-not-mutated",
    MUST,
    answers_for=on(Situation.ANY, Channel.RESET_ARGUMENTS),
)
def reset_arguments_are_not_mutated(bench: Bench) -> None:
    """A reset leaves the caller's mask, options and seed list as they were.

    If the mask is taken out of the options, passing the same dict again resets every row.
    """
    options = {"level": 3, "goal": {"x": 0.5}}
    calls = (Reset(seed=(4, 9, 2), options=options), *steps(2), Reset(rows=(1,)), Step())
    bench.run(program(counters(2, 5, 7), *calls, Reset(3, (0, 2), options), Step()))


@clause(
    "ownership/final-observation-survives-reuse",
    SHOULD,
    needs=[needs.SAME_STEP, needs.FINAL_OBSERVATION, needs.SAME_OBSERVATIONS],
    answers_for=on(Quirk.REUSES_ARRAYS, Channel.FINAL_OBSERVATION),
)
def final_observation_survives_reuse(bench: Bench) -> None:
    """The final observation is right even if the sub-env writes every observation into one array.

    The autoreset overwrites that array with the next episode's start. Some libraries regard the
    reuse as the sub-env's fault, but simulators commonly return a view of their state.
    """
    for layout in LAYOUTS:
        bench.run(on_layouts(layout, quirks=(Quirk.REUSES_ARRAYS,), endings=EVERY_ENDING))


@clause(
    "ownership/observations-survive-reuse",
    SHOULD,
    needs=[needs.SAME_OBSERVATIONS],
    answers_for=on(Quirk.REUSES_ARRAYS, Channel.OBSERVATION, Channel.KEPT, Channel.RAISED),
)
def observations_survive_reuse(bench: Bench) -> None:
    """Returned observations are not views of an array that the sub-env goes on writing to.

    A shortcut for one row, or for one leaf, hands the sub-env's own array to the caller.
    """
    for layout in LAYOUTS[:2]:
        bench.run(on_layouts(layout, quirks=(Quirk.REUSES_ARRAYS,)))
    bench.run(program(counters(3, quirks=(Quirk.REUSES_ARRAYS,)), *steps(5)))


@clause(
    "ownership/infos-survive-reuse",
    SHOULD,
    needs=[needs.INFOS],
    answers_for=on(Quirk.REUSES_INFO),
)
def infos_survive_reuse(bench: Bench) -> None:
    """Infos are right, and stay so, even if the sub-env refills one dict at every call.

    Otherwise the autoreset replaces the final info, and the next step rewrites this one's.
    """
    bench.run(boundaries(quirks=(Quirk.REUSES_INFO,), endings=EVERY_ENDING))


@clause("ownership/instances-are-independent", MUST, needs=[needs.MANY_INSTANCES])
def instances_are_independent(bench: Bench) -> None:
    """Two instances do not affect each other.

    Training and evaluation envs live side by side. State on the class, or a shared buffer with a
    fixed name, mixes them up.
    """
    others = program(counters(3, 4, 2), Step(), Reset(seed=5), *steps(8))
    alone = [bench.run(witness) for witness in (short_tour(), others)]
    if not (alone[0] and alone[1] and alone[0].finished and alone[1].finished):
        raise NotExercised("another fault got in the way")
    ours, theirs = alone[0].run.program(), alone[1].run.program()
    with bench.open(ours.probes) as first:
        bench.play(first, ours.calls[0])
        with bench.open(theirs.probes) as second:
            for our_call, their_call in zip(ours.calls[1:-1], theirs.calls, strict=False):
                bench.play(second, their_call)
                bench.play(first, our_call)
        bench.play(first, *ours.calls[len(first.records) :])
        first.check_kept(first.records)
        for run, control in ((first, alone[0].run), (second, alone[1].run)):
            bench.lines = run.lines
            new = [
                s for channel, s in run.judge.slips.items() if channel not in control.judge.slips
            ]
            for slip in new:
                where = f"With a second instance in use between the calls, at call {slip.tick + 1}"
                bench.fail(f"{where}: {slip.message}.")
            bench.required = True


@clause("ownership/sub-env-metadata-is-not-mutated", MUST, needs=[needs.GYMNASIUM_ROWS])
def sub_env_metadata_is_not_mutated(bench: Bench) -> None:
    """A subject does not write to the metadata of its sub-envs.

    That dict belongs to their class. An autoreset mode that is written there changes what every
    other batch of the same env declares.
    """
    before = copy.deepcopy(ProbeEnv.metadata)
    with bench.open(counters(3, 3)) as run:
        bench.play(run, Reset(seed=11), Step())
        bench.require_no(difference(before, ProbeEnv.metadata), "The sub-envs' metadata changed")


class _SpaceAuditor(ProbeEnv):
    def step(self, action: Any) -> Any:
        given = {"observation": self.probe.observation, "action": self.probe.action}
        for name, layout in given.items():
            space, new = getattr(self, f"{name}_space"), space_of(layout)
            intact = space == new and repr(space) == repr(new)
            self.record("intact" if intact else f"its {name} space is now {space}, not {new}")
        return super().step(action)


@clause("ownership/sub-env-spaces-are-not-mutated", MUST, needs=[needs.GYMNASIUM_ROWS])
def sub_env_spaces_are_not_mutated(bench: Bench) -> None:
    """A subject does not write to the spaces of its sub-envs.

    Sub-envs clip and sample by their spaces, which are often shared by the whole class.
    """
    nested: Layout = {"b": "tight", "a": "discrete-start"}
    for probes in (counters(3, 3), counters(3, 3, observation=nested, action=nested)):
        trial = bench.run(program(probes, Step()))
        if trial and trial.finished:
            with bench.open(probes, _SpaceAuditor) as run:
                bench.play(run, Reset(seed=11))
                run.attempt("step", lambda: run.subject.step(run.actions()))
                for event, _, state in run.entries():
                    if event not in ("step", "reset", "close"):
                        bench.require(event == "intact", f"Row {state.row} says that {event}.")
