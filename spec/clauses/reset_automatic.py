"""reset: how an episode ends, and how the next one starts without being asked."""

from __future__ import annotations

import copy

from gymnasium.vector import VectorEnv

from vecspec.spec import needs
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.finding import NotExercised, Unsupported
from vecspec.spec.probe import ENDLESS, Ending, Probe
from vecspec.spec.program import Reset, Step, counters, program, steps
from vecspec.spec.topics import Channel, Feature, Situation, on
from vecspec.spec.trees import difference
from vecspec.spec.witnesses import EVERY_ENDING, boundaries, in_lockstep

ENDING = (Situation.ENDING_NEXT_STEP, Situation.ENDING_DISABLED, Situation.RESTARTING)


def _cross_boundaries(bench: Bench) -> None:
    bench.run(boundaries())
    if not bench.traits.slow_start:
        bench.run(in_lockstep())


@clause(
    "reset/step-advances-each-row-once",
    MUST,
    answers_for=on(Situation.ANY, Channel.STEPS, Channel.RAISED),
)
def step_advances_each_row_once(bench: Bench) -> None:
    """A step advances each live row exactly once.

    A row that is skipped or stepped twice returns a transition that its action did not cause.
    """
    bench.run(program(counters(*[ENDLESS] * 3), *steps(5)))


@clause(
    "reset/episode-ends-when-row-says",
    MUST,
    answers_for=on(Situation.ANY, Channel.FLAGS, Channel.RESTARTS),
)
def episode_ends_when_row_says(bench: Bench) -> None:
    """A row's flags are its sub-env's, and its episode ends exactly when they say so.

    A learner bootstraps after truncation and not after termination. A flag that is lost, swapped,
    late or invented gives it a wrong target.
    """
    bench.run(boundaries(endings=EVERY_ENDING))
    # Counters overflow and hidden limits strike only in long episodes, or after many.
    long = 300 if bench.traits.slow_start or bench.traits.tensordict else 1030
    bench.run(program(counters((long, 2)), *steps(long + 4)))
    bench.run(program(counters(1, 130), *steps(long // 4 + 20)))


@clause(
    "reset/either-flag-ends-episode",
    MUST,
    needs=[needs.AUTORESET],
    answers_for=on(Feature.TRUNCATION, Channel.STEPS, Channel.RESTARTS),
)
def either_flag_ends_episode(bench: Bench) -> None:
    """Truncation restarts a row just as termination does, and so do both together.

    A subject that looks at one flag steps a timed-out row past its end for ever.
    """
    probes = [Probe((2,), (Ending.TRUNCATED,)), Probe((3,), (Ending.BOTH,))]
    bench.run(program(probes, *steps(9)))


@clause(
    "reset/both-flags-arrive",
    MUST,
    needs=[needs.BOTH_FLAGS],
    answers_for=on(Situation.BOTH_FLAGS, Channel.FLAGS),
)
def both_flags_arrive(bench: Bench) -> None:
    """When a sub-env sets `terminated` and `truncated` together, both arrive.

    An episode may reach its goal on its last allowed step. If truncation hides that, the learner
    bootstraps from a terminal state.
    """
    bench.run(boundaries(endings=(Ending.BOTH,)))


@clause(
    "reset/done-is-the-union",
    MUST,
    needs=[needs.DONE_AND_FLAGS],
    answers_for=on(Situation.ANY, Channel.DONE),
)
def done_is_the_union(bench: Bench) -> None:
    """`done` is set exactly when `terminated` or `truncated` is.

    Code that cuts trajectories reads `done` alone.
    """
    bench.run(boundaries(endings=EVERY_ENDING))


@clause(
    "reset/ending-step-keeps-reward",
    MUST,
    needs=[needs.SAME_REWARDS],
    answers_for=on(ENDING, Channel.REWARD),
)
def ending_step_keeps_reward(bench: Bench) -> None:
    """The step that ends an episode returns that step's reward.

    In many tasks it is the only reward that there is.
    """
    _cross_boundaries(bench)


@clause(
    "reset/ending-step-returns-final-observation",
    MUST,
    needs=[needs.WAITS_AFTER_END],
    answers_for=[
        *on(ENDING[:2], Channel.OBSERVATION, Channel.RAISED),
        *on(Situation.ENDING_NEXT_STEP, Channel.RESTARTS),
    ],
)
def ending_step_returns_final_observation(bench: Bench) -> None:
    """Unless autoreset is same-step, the step that ends an episode returns its final observation.

    The value of a truncated episode is estimated from it.
    """
    _cross_boundaries(bench)


@clause(
    "reset/next-step-restarts-row",
    MUST,
    needs=[needs.NEXT_STEP],
    answers_for=on(
        Situation.AUTORESET, Channel.STEPS, Channel.RESTARTS, Channel.RAISED, Channel.OBSERVATION
    ),
)
def next_step_restarts_row(bench: Bench) -> None:
    """With next-step autoreset, the step after an ending one ignores that row's action, restarts
    it and returns its first observation.

    That action was chosen for the final observation of the old episode.
    """
    _cross_boundaries(bench)


@clause(
    "reset/next-step-pays-nothing",
    MUST,
    needs=[needs.NEXT_STEP, needs.SAME_REWARDS],
    answers_for=on(Situation.AUTORESET, Channel.REWARD),
)
def next_step_pays_nothing(bench: Bench) -> None:
    """With next-step autoreset, the step that restarts a row returns reward 0 for it.

    A reward that stays in its buffer is paid twice.
    """
    _cross_boundaries(bench)


@clause(
    "reset/next-step-clears-flags",
    MUST,
    needs=[needs.NEXT_STEP],
    answers_for=on(Situation.AUTORESET, Channel.FLAGS),
)
def next_step_clears_flags(bench: Bench) -> None:
    """With next-step autoreset, the step that restarts a row sets no flag for it.

    A flag that stays in its buffer counts as a second episode, of no steps.
    """
    bench.run(boundaries(endings=EVERY_ENDING))


@clause(
    "reset/same-step-restarts-row",
    MUST,
    needs=[needs.SAME_STEP],
    answers_for=on(Situation.RESTARTING, Channel.RESTARTS, Channel.RAISED, Channel.OBSERVATION),
)
def same_step_restarts_row(bench: Bench) -> None:
    """With same-step autoreset, the ending step restarts the row once and returns the new
    episode's first observation.

    The policy chooses the new episode's first action from it.
    """
    _cross_boundaries(bench)


@clause(
    "reset/same-step-keeps-final-observation",
    MUST,
    needs=[needs.SAME_STEP, needs.FINAL_OBSERVATION, needs.SAME_OBSERVATIONS],
    answers_for=on(Situation.ANY, Channel.FINAL_OBSERVATION),
)
def same_step_keeps_final_observation(bench: Bench) -> None:
    """With same-step autoreset, each row that ends reports its true final observation.

    The value of a truncated episode is estimated from it. Taken from the next episode, it is the
    value of a different state.
    """
    _cross_boundaries(bench)
    bench.run(boundaries(endings=EVERY_ENDING))


@clause(
    "reset/same-step-keeps-final-info",
    MUST,
    needs=[needs.SAME_STEP, needs.INFOS],
    answers_for=on(Situation.ANY, Channel.FINAL_INFO),
)
def same_step_keeps_final_info(bench: Bench) -> None:
    """With same-step autoreset, each row that ends reports the info of its ending step.

    That info says whether the episode was a success.
    """
    _cross_boundaries(bench)


@clause(
    "reset/final-data-only-for-ended-rows",
    MUST,
    needs=[needs.SAME_STEP, needs.FINAL_OBSERVATION],
    answers_for=on(Situation.ANY, Channel.STRAY_FINAL),
)
def final_data_only_for_ended_rows(bench: Bench) -> None:
    """A row that did not end at this step has no final observation or info.

    Loops test for their presence, and would store an old final observation as this step's result.
    """
    bench.run(program(counters(2, 3, 7), *steps(6), Reset(), Step()))


@clause(
    "reset/disabled-never-restarts",
    MUST,
    needs=[needs.DISABLED],
    answers_for=on(Situation.ENDING_DISABLED, Channel.RESTARTS),
)
def disabled_never_restarts(bench: Bench) -> None:
    """With autoreset disabled, no row restarts unless the caller resets it.

    The caller resets the row as well, or counts its first steps towards the old episode.
    """
    for ending in EVERY_ENDING:
        with bench.open(counters(ENDLESS, 2, 2, endings=(ending,))) as run:
            bench.play(run, Reset(seed=11), *steps(2))
            for _ in range(2):  # a subject may step the ended rows, hold them or refuse
                refused = run.attempt("step", lambda: run.subject.step(run.actions()))
                restarted = [e.state.row for e in run.entries() if e.event == "reset"]
                bench.require(not restarted, f"A step restarted the rows {restarted}.")
                if refused:
                    break
    bench.run(boundaries())


@clause("reset/declared-mode-is-real", MUST)
def declared_mode_is_real(bench: Bench) -> None:
    """The autoreset mode that an instance declares is the one that it follows.

    Wrappers and training loops read the declaration to decide which transitions are real.
    """
    declared = bench.profile.declared.autoreset
    if declared is None:
        raise Unsupported("no mode is declared")
    with bench.open(counters(2, 2)) as run:
        bench.play(run, Reset(seed=11), *steps(2))
        if bench.profile.observed_mode is None:
            raise NotExercised("another fault hides the mode")
        real = bench.profile.observed_mode
        bench.require(real is declared, f"It declares {declared} autoreset, and does {real}.")


@clause("reset/declared-mode-is-not-shared", SHOULD)
def declared_mode_is_not_shared(bench: Bench) -> None:
    """An instance does not declare its mode in the metadata that all vector envs share.

    The next instance, in another mode, would change what this one declares.
    """
    if bench.profile.declared.autoreset is None:
        raise Unsupported("no mode is declared")
    before = copy.deepcopy(VectorEnv.metadata)
    with bench.open(counters(2, 2)):
        bench.require_no(difference(before, VectorEnv.metadata), "VectorEnv.metadata has changed")


@clause(
    "reset/nothing-leaks-into-next-episode",
    MUST,
    answers_for=on(
        Situation.FRESH,
        *(Channel.STEPS, Channel.RESTARTS, Channel.ACTION),
        *(Channel.OBSERVATION, Channel.REWARD, Channel.FLAGS),
    ),
)
def nothing_leaks_into_next_episode(bench: Bench) -> None:
    """The first step of an episode is an ordinary step, with nothing left over from the last one.

    A flag, reward or action that outlives its episode is credited to the next.
    """
    probes = counters(2, (3, 4), 5, endings=EVERY_ENDING)
    bench.run(program(probes, *steps(12), Reset(), *steps(2), Reset(rows=(0,)), *steps(2)))
