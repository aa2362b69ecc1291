"""nested-keys: rewards, flags, infos and declared spaces."""

from __future__ import annotations

from collections.abc import Iterator

from vecspec.spec import needs
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.declared import batched_problem, outside
from vecspec.spec.finding import NotExercised, Unsupported
from vecspec.spec.layouts import Layout, space_of
from vecspec.spec.probe import ENDLESS, Quirk
from vecspec.spec.program import Reset, counters, program, steps
from vecspec.spec.run import Run
from vecspec.spec.subject import DeclaredSpaces, HasSpaces
from vecspec.spec.topics import Channel, Feature, Situation, on
from vecspec.spec.witnesses import EVERY_ENDING, boundaries, in_lockstep, on_layouts, short_tour

INFOS = (Channel.INFO, Channel.FINAL_INFO, Channel.RAISED)


@clause(
    "nested-keys/rewards-reach-their-row",
    MUST,
    needs=[needs.SAME_REWARDS],
    answers_for=on(Situation.ANY, Channel.REWARD),
)
def rewards_reach_their_row(bench: Bench) -> None:
    """Each row's reward is one number: what its sub-env paid at this step, to float32 precision.

    A reward that is misplaced, clipped or rounded changes the task. A subject that scales rewards
    on purpose declares the trait `changes_rewards`.
    """
    bench.run(program(counters(*[ENDLESS] * 3), *steps(6)))
    if not bench.traits.slow_start:  # one row is squeezed, and row 10 sorts before row 2
        for width in (1, 11):
            bench.run(program(counters(*[ENDLESS] * width), *steps(2)))
    bench.run(boundaries(quirks=(Quirk.SPARSE_REWARDS,)))


@clause(
    "nested-keys/extreme-rewards-keep-their-value",
    MUST,
    needs=[needs.SAME_REWARDS, needs.NO_WRAPPER],
    answers_for=on(Quirk.EXTREME_REWARDS, Channel.REWARD, Channel.RAISED),
)
def extreme_rewards_keep_their_value(bench: Bench) -> None:
    """A reward keeps its value, however large or small it is within the range of float32.

    Game scores run into the millions and shaping terms into millionths. A guard that clips them,
    or a float16 buffer, changes the task.
    """
    bench.run(boundaries(quirks=(Quirk.EXTREME_REWARDS,)))


@clause(
    "nested-keys/non-finite-rewards-are-not-hidden",
    SHOULD,
    needs=[needs.SAME_REWARDS, needs.NO_WRAPPER],
    answers_for=on(Quirk.NON_FINITE_REWARDS, Channel.REWARD),
)
def non_finite_rewards_are_not_hidden(bench: Bench) -> None:
    """An infinite or NaN reward arrives as it is, at its own step alone, or raises.

    It is how a user learns that a simulation has diverged. Replaced by a number, it is trained on.
    """
    trial = bench.run(boundaries(quirks=(Quirk.NON_FINITE_REWARDS,)), may_refuse=True)
    bench.required = bool(trial and trial.raised and len(trial.run.records) == 1)


@clause(
    "nested-keys/mixed-scalars-keep-their-value",
    MUST,
    needs=[needs.SAME_REWARDS, needs.GYMNASIUM_ROWS],
    answers_for=on(Quirk.MIXED_SCALARS),
)
def mixed_scalars_keep_their_value(bench: Bench) -> None:
    """Rewards and flags keep their value when the rows return them as different types.

    One sub-env pays the integer 0 and the next 0.5. If the first row picks the dtype, the
    fraction is lost.
    """
    bench.run(boundaries(quirks=(Quirk.MIXED_SCALARS,), endings=EVERY_ENDING))


@clause(
    "nested-keys/flags-are-boolean",
    SHOULD,
    needs=[needs.BOOLEAN_FLAGS],
    answers_for=on(Situation.ANY, Channel.FLAG_DTYPE),
)
def flags_are_boolean(bench: Bench) -> None:
    """Done flags have a boolean dtype.

    With integers, `~done` is never zero, and `observations[done]` picks rows 0 and 1.
    """
    bench.run(short_tour())


@clause(
    "nested-keys/infos-reach-their-row",
    MUST,
    needs=[needs.INFOS],
    answers_for=on(Situation.ANY, Channel.INFO),
)
def infos_reach_their_row(bench: Bench) -> None:
    """The info of each reset and step reaches its row with its values.

    Action masks, costs and success flags travel in infos.
    """
    bench.run(short_tour())


@clause(
    "nested-keys/infos-keep-nesting-and-presence",
    MUST,
    needs=[needs.INFOS],
    answers_for=on(Quirk.SPARSE_INFOS, *INFOS),
)
def infos_keep_nesting_and_presence(bench: Bench) -> None:
    """An info key that only some rows give, nested or not and of any type, is present for them.

    Rare events are reported in this way, and a value of 0 is not an absent one.
    """
    bench.run(boundaries(quirks=(Quirk.SPARSE_INFOS,)))


@clause(
    "nested-keys/mixed-infos-keep-their-value",
    MUST,
    needs=[needs.INFOS],
    answers_for=on(Quirk.MIXED_INFOS, *INFOS),
)
def mixed_infos_keep_their_value(bench: Bench) -> None:
    """An info value is kept when other rows give the same key as another numeric type.

    If the first row picks the dtype, its integer 0 turns the next row's 0.75 into 0.
    """
    bench.run(boundaries(quirks=(Quirk.MIXED_INFOS,)))
    bench.run(in_lockstep(quirks=(Quirk.MIXED_INFOS,)))


@clause(
    "nested-keys/infos-do-not-outlive-their-step",
    MUST,
    needs=[needs.INFOS],
    answers_for=on(Situation.ANY, Channel.STALE_INFO),
)
def infos_do_not_outlive_their_step(bench: Bench) -> None:
    """A row shows no key of a sub-env's info unless its own sub-env gave it at this call.

    A key that lingers, or a presence mask that is set for every row, counts one event many times.
    """
    bench.run(short_tour(quirks=(Quirk.SPARSE_INFOS,)))
    bench.run(boundaries())


@clause(
    "nested-keys/episode-statistics-agree",
    MUST,
    needs=[needs.STATISTICS],
    answers_for=on(Situation.ANY, Channel.STATISTICS),
)
def episode_statistics_agree(bench: Bench) -> None:
    """The length and return in `info["episode"]` are those of the episode that just ended.

    Learning curves are drawn from them.
    """
    bench.run(boundaries(endings=EVERY_ENDING))
    bench.run(program(counters(3, 4), *steps(2), Reset(), *steps(6)))


@clause(
    "nested-keys/episode-statistics-survive-a-mask",
    MUST,
    needs=[needs.STATISTICS, needs.PARTIAL_RESET],
    answers_for=on(Feature.SPARING_MASK, Channel.STATISTICS),
)
def episode_statistics_survive_a_mask(bench: Bench) -> None:
    """A masked reset restarts the length and return of the chosen rows, and of no other.

    A recorder that does not see the mask starts every row's count again, and reports short
    episodes that never happened.
    """
    bench.run(program(counters(3, 4), *steps(2), Reset(rows=(0,)), *steps(6)))


def _declared(bench: Bench, run: Run) -> DeclaredSpaces:
    if bench.traits.tensordict or not isinstance(run.subject, HasSpaces):
        raise Unsupported("no Gymnasium spaces are declared")
    with bench.rig.calling("reading the spaces"):
        return run.subject.spaces()


_LAYOUTS: tuple[tuple[Layout, Layout], ...] = (
    ("stamp", "control"),
    ("image", "discrete-start"),
    ({"z": "tight", "a": "discrete-start"}, {"move": "tight", "pick": "multi-discrete"}),
)


def _each_run(bench: Bench) -> Iterator[tuple[Run, DeclaredSpaces]]:
    """Finished runs on several layouts, each with the spaces that its instance declared."""
    for observation, action in _LAYOUTS[:: 2 if bench.traits.slow_start else 1]:
        trial = bench.run(on_layouts(observation, action))
        if trial and trial.finished:
            with bench.open(trial.run.probes) as run:
                declared = _declared(bench, run)
            bench.lines = trial.run.lines
            yield trial.run, declared
    if not bench.required:
        raise NotExercised("another fault got in the way")


@clause("nested-keys/outputs-lie-in-declared-spaces", MUST)
def outputs_lie_in_declared_spaces(bench: Bench) -> None:
    """Observations, final ones included, lie in the spaces that the subject declares.

    Networks and buffers are built from the declaration.
    """
    for run, declared in _each_run(bench):
        if run.judge.slips.keys() & {Channel.OBSERVATION, Channel.OBSERVATION_DTYPE}:
            continue  # wrong values are another clause's
        judged = Channel.FINAL_OBSERVATION not in run.judge.slips
        for number, record in enumerate(run.records, 1):
            if declared.observation is not None and None not in record.results:
                problem = outside(declared.observation, record.copied["observations"])
                bench.require_no(problem, f"At call {number}, the batch of observations")
            for row, seen in enumerate(record.results):
                values = (
                    (seen.observation, seen.final_observation if judged else None) if seen else ()
                )
                for name, value in zip(("observation", "final observation"), values, strict=False):
                    if value is not None:
                        problem = outside(declared.single_observation, value)
                        bench.require_no(problem, f"At call {number}, the {name} of row {row}")


@clause("nested-keys/batched-spaces-match-single-spaces", MUST)
def batched_spaces_match_single_spaces(bench: Bench) -> None:
    """The single spaces are those of the sub-envs, and each batched space is one of them per row.

    Random actions are drawn from the batched space, and policies are sized by the single one.
    """
    for run, declared in _each_run(bench):
        bench.lines = list
        first = run.probes[0]
        for name, layout, single, batched in (
            ("observation", first.observation, declared.single_observation, declared.observation),
            ("action", first.action, declared.single_action, declared.action),
        ):
            if not (bench.traits.wrapper or bench.traits.changes_values):
                message = f"The single {name} space is {single}; the rows have {space_of(layout)}."
                bench.require(single == space_of(layout), message)
            elif batched is None:
                raise Unsupported("a wrapper may change the spaces, and no batched one is declared")
            if batched is not None:
                problem = batched_problem(single, batched, len(run.probes))
                bench.require_no(problem, f"The batched {name} space")
