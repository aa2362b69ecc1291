"""reset: how a step advances a row, and how an episode ends."""

from __future__ import annotations

import math

from vecspec.spec.bench import Bench
from vecspec.spec.blame import Channel, Feature, Situation, on
from vecspec.spec.clause import MUST, Witness, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.witnesses import CROSSINGS, EVERY_ENDING, LONGEST_LIMIT, boundaries
from vecspec.spec.closed import limits, restarts, runs
from vecspec.spec.closed.appearance import beginnings, finals, flags, landmarks, motion
from vecspec.spec.closed.chance import numbers
from vecspec.spec.closed.exact import pasts
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect
from vecspec.spec.closed.relation import unless_broken
from vecspec.spec.closed.restarts import flags_clear
from vecspec.spec.closed.single_env import by_appearance
from vecspec.spec.closed.single_run.audited import audit_of
from vecspec.spec.probes.counters import ENDLESS, Ending, Probe, Quirk
from vecspec.spec.probes.gymnasium_env import DECLARED_LIMIT
from vecspec.spec.program import Reset, Step, counters, program, steps
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Basis, Divergence, NotExercised

ENDING = (Situation.ENDING_NEXT_STEP, Situation.ENDING_DISABLED, Situation.RESTARTING)
_PAST_THEIR_OWN_LIMIT = counters(
    (2, DECLARED_LIMIT, DECLARED_LIMIT + 2),
    (1, DECLARED_LIMIT),
    endings=(Ending.TERMINATED, Ending.TRUNCATED),
    quirks=(Quirk.DECLARES_LIMIT,),
)
_OR_REPEATS = (
    "A step advances each live row exactly once, or as often as the trait `action_repeat` says."
)
_OR_AT_THE_LIMIT = (
    "A row's flags are its sub-env's, and its episode ends exactly when they say so, or at the "
    "limit that the trait `time_limit` declares."
)


@clause("reset/step-advances-each-row-once", MUST, since={2: {"rule": _OR_REPEATS}})
class StepAdvancesEachRowOnce:
    """A step advances each live row exactly once.

    A row that is skipped or stepped twice returns a transition that its action did not cause.

    Example: Five rows are split over two workers of two rows each, and row 4 never moves.
    """

    answers_for = on(Situation.ANY, Channel.STEPS, Channel.RAISED)
    witnesses = (program(counters(*[ENDLESS] * 3), *steps(5)),)

    @closed(Basis.APPEARANCE, needs.CLOSED)
    def no_row_stands_still(lab: Lab) -> Divergence | None:
        return motion.frozen_row(lab)

    @closed(Basis.CHANCE, needs.CLOSED, needs.AUTORESET, edition=2)
    def no_row_waits_for_others(lab: Lab) -> Divergence | None:
        return numbers.when_others_restart(lab, standing=True) or motion.frozen_row(lab)

    @closed(Basis.APPEARANCE, needs.CLOSED, edition=2)
    def some_row_moves(lab: Lab) -> Divergence | None:
        return by_appearance(lab, motion.nothing_happens) or motion.frozen_row(lab)


@clause("reset/episode-ends-when-row-says", MUST, since={2: {"rule": _OR_AT_THE_LIMIT}})
class EpisodeEndsWhenRowSays:
    """A row's flags are its sub-env's, and its episode ends exactly when they say so.

    A learner bootstraps after truncation and not after termination. A flag that is lost, swapped,
    late or invented gives it a wrong target.

    Example: A sub-env reaches its time limit and sets `truncated`. The batch returns `terminated`.
    """

    answers_for = on(Situation.ANY, Channel.FLAGS, Channel.RESTARTS)
    witnesses = (
        boundaries(endings=EVERY_ENDING),
        # Counters overflow and hidden limits strike only in long episodes, or after many.
        program(counters((1030, 2)), *steps(1034)),
        program(counters(1, 130), *steps(277)),
        Witness(program(_PAST_THEIR_OWN_LIMIT, *steps(14)), edition=2),
    )

    @driven(Basis.MODEL, edition=2)
    def long_lives(bench: Bench) -> None:
        """A count of episodes that fits a byte, or a history of fixed size, lasts a while."""
        episodes = 260 if bench.packs else 520
        calls = episodes * (3 if bench.traits.autoreset is Autoreset.NEXT_STEP else 2)
        bench.judge(program(counters(2, endings=EVERY_ENDING), *steps(calls)))

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def endings_are_flagged(lab: Lab) -> Divergence | None:
        found = audit_of(Aspect.FLAG_SHAPE, [runs.main(lab)])
        if not (found := found or by_appearance(lab, beginnings.silent_restart)):
            runs.endings(lab)
        return found

    @closed(Basis.APPEARANCE, needs.CLOSED, edition=2)
    def restarts_are_flagged(lab: Lab) -> Divergence | None:
        """Also under noise, and where no flag is ever seen."""
        return by_appearance(lab, flags.unflagged_restart)


@clause("reset/declared-limit-truncates", MUST, needs=[needs.TIME_LIMIT], edition=2)
class DeclaredLimitTruncates:
    """The step that reaches the declared `time_limit` truncates the episode, and hides no
    termination.

    A limit that is late, or is reported as a termination, gives the learner wrong targets.

    Example: A wrapper with a limit of 200 steps tests `steps > limit`, and truncates at step 201.
    """

    answers_for = on(Situation.AT_LIMIT, Channel.FLAGS, Channel.RESTARTS, Channel.RAISED)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        traits = bench.traits
        assert traits.time_limit
        times = traits.action_repeat
        limit = (
            math.ceil(traits.time_limit / times)
            if traits.limit_counts_repeats
            else traits.time_limit
        )
        if limit * times > LONGEST_LIMIT:
            raise NotExercised(
                f"its limit is over {LONGEST_LIMIT} steps: build it with a lower one"
            )
        # The count must restart after an early end, after the limit, and after each kind of reset.
        probes = counters(ENDLESS, (limit, ENDLESS), (max(limit // 2, 1), ENDLESS))
        after_full = (Reset(), Step(), Reset(rows=(0,)), *steps(limit + 1))
        bench.judge(program(probes, *steps(2 * limit + 3), *after_full))


@clause("reset/either-flag-ends-episode", MUST, needs=[needs.AUTORESET])
class EitherFlagEndsEpisode:
    """Truncation restarts a row just as termination does, and so do both together.

    A subject that looks at one flag steps a timed-out row past its end for ever.

    Example: Only `terminated` triggers the autoreset, so a row that is truncated at step 200 goes
    on to step 201.
    """

    answers_for = on(Feature.TRUNCATION, Channel.STEPS, Channel.RESTARTS)
    probes = [Probe((2,), (Ending.TRUNCATED,)), Probe((3,), (Ending.BOTH,))]
    witnesses = (program(probes, *steps(9)),)

    @closed(Basis.APPEARANCE, needs.CLOSED)
    def every_kind_of_ending_restarts(lab: Lab) -> Divergence | None:
        if not (found := beginnings.one_flag_only(lab)):
            restarts.restarted(lab)
        return found


@clause("reset/both-flags-arrive", MUST, needs=[needs.BOTH_FLAGS])
class BothFlagsArrive:
    """When a sub-env sets `terminated` and `truncated` together, both arrive.

    An episode may reach its goal on its last allowed step. If truncation hides that, the learner
    bootstraps from a terminal state.

    Example: The pole falls on the last allowed step, and the batch returns `truncated` alone.
    """

    answers_for = on(Situation.BOTH_FLAGS, Channel.FLAGS)
    witnesses = (boundaries(endings=(Ending.BOTH,)),)


@clause("reset/done-is-the-union", MUST, needs=[needs.DONE_AND_FLAGS])
class DoneIsTheUnion:
    """`done` is set exactly when `terminated` or `truncated` is.

    Code that cuts trajectories reads `done` alone.

    Example: A row is truncated and not terminated, and its `done` is false.
    """

    answers_for = on(Situation.ANY, Channel.DONE)
    witnesses = (boundaries(endings=EVERY_ENDING),)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def done_agrees_with_the_flags(lab: Lab) -> Divergence | None:
        runs.endings(lab)
        return audit_of(Aspect.DONE, [runs.main(lab)])


def _unpaid_truncations(lab: Lab) -> Divergence | None:
    run = runs.main(lab)
    ends = [(e.tick, e.row) for e in runs.endings(lab, run)]
    # A task may pay nothing for a terminal state. A time limit is no part of the task.
    cut = [place for place in ends if not run.at(*place).terminated]
    unpaid = cut and not any(run.at(*place).paid for place in cut)
    paid = landmarks.ordinary_steps(lab).rewards
    if unpaid and len(cut) >= limits.FEW and len(paid) >= limits.MANY and paid.all():
        return run.divergence(
            *cut[0], "every truncated step pays nothing, and no ordinary step does"
        )
    if (unpaid and paid.any()) or not any(run.at(*place).paid for place in ends):
        raise NotExercised("endings paid nothing, which may be the task: use --against")
    return None


@clause("reset/ending-step-keeps-reward", MUST, needs=[needs.SAME_REWARDS])
class EndingStepKeepsReward:
    """The step that ends an episode returns that step's reward.

    In many tasks it is the only reward that there is.

    Example: A row earns 10 for reaching its goal. The restart clears its reward, and the step
    returns 0.
    """

    answers_for = on(ENDING, Channel.REWARD)
    witnesses = CROSSINGS

    @closed(Basis.APPEARANCE)
    def truncation_does_not_zero_the_reward(lab: Lab) -> Divergence | None:
        return by_appearance(lab, _unpaid_truncations)

    @closed(Basis.APPEARANCE, needs.CLOSED, needs.SAME_STEP, edition=2)
    def reward_is_the_old_episodes(lab: Lab) -> Divergence | None:
        found = by_appearance(lab, pasts.reward_of_the_restart)
        return found or EndingStepKeepsReward.truncation_does_not_zero_the_reward(lab)


@clause("reset/ending-step-returns-final-observation", MUST, needs=[needs.WAITS_AFTER_END])
class EndingStepReturnsFinalObservation:
    """Unless autoreset is same-step, the step that ends an episode returns its final observation.

    The value of a truncated episode is estimated from it.

    Example: Under next-step autoreset, the step that sets `terminated` already shows the new
    episode's start.
    """

    answers_for = (
        *on(ENDING[:2], Channel.OBSERVATION, Channel.RAISED),
        *on(Situation.ENDING_NEXT_STEP, Channel.RESTARTS),
    )
    witnesses = CROSSINGS

    @closed(Basis.APPEARANCE)
    def ending_step_shows_the_old_episode(lab: Lab) -> Divergence | None:
        runs.endings(lab)
        unless_broken(lab, flags_clear)
        return by_appearance(lab, finals.believed)
