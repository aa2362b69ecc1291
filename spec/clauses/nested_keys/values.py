"""nested-keys: rewards, flags and infos."""

from __future__ import annotations

from vecspec.spec.blame import Channel, Feature, Situation, on
from vecspec.spec.clause import MUST, SHOULD, Witness, clause, closed
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.witnesses import EVERY_ENDING, boundaries, in_lockstep, short_tour
from vecspec.spec.closed import runs, single_env
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import compare, tolerance
from vecspec.spec.closed.differences import Difference, distance, equal
from vecspec.spec.closed.exact import masks, neighbours
from vecspec.spec.closed.exact.neighbours import Disturbance
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect, Recording, point_of
from vecspec.spec.closed.relation import if_possible, require, unless_broken
from vecspec.spec.closed.single_run import statistics
from vecspec.spec.closed.single_run.audited import audit_of, audited_runs
from vecspec.spec.probes.counters import ENDLESS, Quirk
from vecspec.spec.program import Reset, counters, program, steps
from vecspec.spec.values import show
from vecspec.spec.verdicts import Basis, Divergence, NotExercised

INFOS = (Channel.INFO, Channel.FINAL_INFO, Channel.RAISED)


_VECTOR_REWARDS = (
    "Each row's reward is what its sub-env paid at this step, to float32 precision. It is one "
    "number, or a vector of one size, such as one number for each agent."
)


@clause(
    "nested-keys/rewards-reach-their-row",
    MUST,
    needs=[needs.SAME_REWARDS],
    since={2: {"rule": _VECTOR_REWARDS}},
)
class RewardsReachTheirRow:
    """Each row's reward is one number: what its sub-env paid at this step, to float32 precision.

    A reward that is misplaced, clipped or rounded changes the task. A subject that scales rewards
    on purpose declares the trait `changes_rewards`.

    Example: The sub-envs pay 1, 0 and 2. The batch writes no zeros, so row 1 keeps the last step's
    reward.
    """

    answers_for = on(Situation.ANY, Channel.REWARD)
    witnesses = (
        program(counters(*[ENDLESS] * 3), *steps(6)),
        # One row is squeezed, and row 10 sorts before row 2.
        *(program(counters(*[ENDLESS] * width), *steps(2)) for width in (1, 11)),
        boundaries(quirks=(Quirk.SPARSE_REWARDS,)),
    )

    @closed(Basis.EXACT)
    def each_row_is_paid_its_own(lab: Lab) -> Divergence | None:
        """Other rows' actions change their rewards, and must leave this row's."""
        if (found := audit_of(Aspect.REWARD, audited_runs(lab))) or len(lab.rows) == 1:
            lab.basis = Basis.SINGLE_RUN
            return found
        if single_env.vouches(lab):
            return None
        lacking = "other actions did not change every other row's reward: use --against"
        return neighbours.disturbance(lab, Disturbance.REWARD, lacking)

    @closed(Basis.SINGLE_RUN, edition=2)
    def reward_has_one_size(lab: Lab) -> Divergence | None:
        """One that grows with the batch is a column that was broadcast against a row."""
        size = None
        for run in filter(None, audited_runs(lab)):
            for tick, frame in enumerate(run.frames):
                if (paid := frame.rows[0].reward) is not None:
                    size = size or len(paid)
                    if len(paid) != size:
                        message = f"the reward has {len(paid)} numbers, and elsewhere {size}"
                        return run.divergence(tick, 0, message)
        lab.basis = Basis.EXACT
        return RewardsReachTheirRow.each_row_is_paid_its_own(lab)


@clause(
    "nested-keys/extreme-rewards-keep-their-value",
    MUST,
    needs=[needs.SAME_REWARDS, needs.NO_WRAPPER],
)
class ExtremeRewardsKeepTheirValue:
    """A reward keeps its value, however large or small it is within the range of float32.

    Game scores run into the millions and shaping terms into millionths. A guard that clips them,
    or a float16 buffer, changes the task.

    Example: A sub-env pays 1,000,000, and a float16 buffer returns infinity.
    """

    answers_for = on(Quirk.EXTREME_REWARDS, Channel.REWARD, Channel.RAISED)
    witnesses = (boundaries(quirks=(Quirk.EXTREME_REWARDS,)),)


@clause(
    "nested-keys/non-finite-rewards-are-not-hidden",
    SHOULD,
    needs=[needs.SAME_REWARDS, needs.NO_WRAPPER],
)
class NonFiniteRewardsAreNotHidden:
    """An infinite or NaN reward arrives as it is, at its own step alone, or raises.

    It is how a user learns that a simulation has diverged. Replaced by a number, it is trained on.

    Example: A simulation diverges and pays NaN, and the batch returns 0.
    """

    answers_for = on(Quirk.NON_FINITE_REWARDS, Channel.REWARD)
    witnesses = (Witness(boundaries(quirks=(Quirk.NON_FINITE_REWARDS,)), refusal_passes=True),)


@clause(
    "nested-keys/mixed-scalars-keep-their-value",
    MUST,
    needs=[needs.SAME_REWARDS, needs.GYMNASIUM_ROWS],
)
class MixedScalarsKeepTheirValue:
    """Rewards and flags keep their value when the rows return them as different types.

    One sub-env pays the integer 0 and the next 0.5. If the first row picks the dtype, the
    fraction is lost.

    Example: Row 0 pays the integer 0 and row 1 pays 0.5. The batch returns `[0, 0]`.
    """

    answers_for = on(Quirk.MIXED_SCALARS)
    witnesses = (boundaries(quirks=(Quirk.MIXED_SCALARS,), endings=EVERY_ENDING),)


@clause("nested-keys/flags-are-boolean", SHOULD, needs=[needs.BOOLEAN_FLAGS])
class FlagsAreBoolean:
    """Done flags have a boolean dtype.

    With integers, `~done` is never zero, and `observations[done]` picks rows 0 and 1.

    Example: `terminated` is a uint8 array, so `~terminated` is 255 or 254.
    """

    answers_for = on(Situation.ANY, Channel.FLAG_DTYPE)
    witnesses = (short_tour(),)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def flags_have_a_boolean_dtype(lab: Lab) -> Divergence | None:
        return audit_of(Aspect.FLAG_DTYPE, [runs.main(lab)])


def _beyond_luck(lab: Lab, main: Recording, other: Recording, tick: int, row: int) -> bool:
    """With one stream, an info may show a draw that no observation has shown yet."""
    if not streams.is_random(lab):  # or that none ever shows, so that its stream is unknown
        reseeded = lab.play([Reset(lab.seed + 1000), *main.script[1:]])
        infos = (point_of(run.info(tick, row)) for run in (main, reseeded))
        return equal(*infos)
    diff = Difference(tick, row, Channel.OBSERVATION, "", 0.0)
    return bool(streams.beyond_luck(lab, main, other, [diff])) or (
        streams.positions_tell(lab) and streams.in_step(lab, main, other, tick)
    )


def _per_row(run: Recording, tick: int, key: str) -> bool:
    """Summaries of the batch are not, nor are entries that only some rows' flags make valid."""
    values = [info.get(key) for info, _ in run.frames[tick].infos]
    final = str(key).lstrip("_").startswith(("final", "terminal"))
    dense = not isinstance(values[0], dict) and not final
    return dense and len({point_of(value).tobytes() for value in values if value is not None}) > 1


def _repeats(lab: Lab, run: Recording, tick: int, row: int, key: str) -> bool:
    """A time or an address differs from run to run anyway."""
    again = lab.play(run.script, tag="again").info(tick, row)
    return equal(point_of(run.info(tick, row)[key]), point_of(again.get(key)))


@clause("nested-keys/infos-reach-their-row", MUST, needs=[needs.INFOS])
class InfosReachTheirRow:
    """The info of each reset and step reaches its row with its values.

    Action masks, costs and success flags travel in infos.

    Example: After a reset of row 2 alone, its action mask is found under row 0.
    """

    answers_for = on(Situation.ANY, Channel.INFO)
    witnesses = (short_tour(),)

    @closed(Basis.EXACT, needs.CLOSED)
    def infos_follow_their_own_row(lab: Lab) -> Divergence | None:
        """An entry that differs from row to row must not change with other rows' actions."""
        unless_broken(lab, neighbours.undisturbed)
        main, allowed, compared = runs.main(lab), tolerance(lab), False
        for kept in streams.kept_teams(lab):
            other, row = streams.beside_others(lab, kept), kept[0]
            parted = [diff.tick for diff in compare(lab, main, other, kept)]
            for tick in range(min([len(other.frames), len(main.frames), *parted])):
                ours, theirs = main.info(tick, row), other.info(tick, row)
                for key in (key for key in ours if key in theirs and _per_row(main, tick, key)):
                    compared = True
                    if distance(point_of(ours[key]), point_of(theirs[key])) <= allowed:
                        continue
                    if not _beyond_luck(lab, main, other, tick, row):
                        raise NotExercised("its rows share a stream, whose draws show in the infos")
                    if _repeats(lab, main, tick, row, key) and _repeats(lab, other, tick, row, key):
                        message = (
                            f"when only the other rows got other actions, info[{key!r}] went from "
                            f"{show(ours[key])} to {show(theirs[key])}"
                        )
                        return other.divergence(tick, row, message)
        require(compared, "no info differs from row to row")
        return None


@clause("nested-keys/infos-keep-nesting-and-presence", MUST, needs=[needs.INFOS])
class InfosKeepNestingAndPresence:
    """An info key that only some rows give, nested or not and of any type, is present for them.

    Rare events are reported in this way, and a value of 0 is not an absent one.

    Example: Only row 1 gives `{"contact": {"force": 0}}`, and the batch marks it as absent.
    """

    answers_for = on(Quirk.SPARSE_INFOS, *INFOS)
    witnesses = (boundaries(quirks=(Quirk.SPARSE_INFOS,)),)


@clause("nested-keys/mixed-infos-keep-their-value", MUST, needs=[needs.INFOS])
class MixedInfosKeepTheirValue:
    """An info value is kept when other rows give the same key as another numeric type.

    If the first row picks the dtype, its integer 0 turns the next row's 0.75 into 0.

    Example: Row 0 gives `progress` as the integer 0 and row 1 as 0.75. The batch returns `[0, 0]`.
    """

    answers_for = on(Quirk.MIXED_INFOS, *INFOS)
    witnesses = (boundaries(quirks=(Quirk.MIXED_INFOS,)), in_lockstep(quirks=(Quirk.MIXED_INFOS,)))


@clause("nested-keys/infos-do-not-outlive-their-step", MUST, needs=[needs.INFOS])
class InfosDoNotOutliveTheirStep:
    """A row shows no key of a sub-env's info unless its own sub-env gave it at this call.

    A key that lingers, or a presence mask that is set for every row, counts one event many times.

    Example: A sub-env gives `collision` at step 3 alone, and the batch shows it at step 4 as well.
    """

    answers_for = on(Situation.ANY, Channel.STALE_INFO)
    witnesses = (short_tour(quirks=(Quirk.SPARSE_INFOS,)), boundaries())

    @closed(Basis.SINGLE_RUN, needs.CLOSED, needs.STATISTICS)
    def statistics_go_with_their_ending(lab: Lab) -> Divergence | None:
        runs.endings(lab, followed=1)
        return statistics.lingering(runs.main(lab))


@clause("nested-keys/episode-statistics-agree", MUST, needs=[needs.STATISTICS])
class EpisodeStatisticsAgree:
    """The length and return in `info["episode"]` are those of the episode that just ended.

    Learning curves are drawn from them.

    Example: An episode has 5 steps, and `info["episode"]["l"]` is 6 because the restart step was
    counted.
    """

    answers_for = on(Situation.ANY, Channel.STATISTICS)
    witnesses = (
        boundaries(endings=EVERY_ENDING),
        program(counters(3, 4), *steps(2), Reset(), *steps(6)),
    )

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def statistics_agree_with_the_rewards(lab: Lab) -> Divergence | None:
        scaled = statistics.rewards_are_scaled(lab)
        if divergence := statistics.disagreement(lab, runs.main(lab), scaled):
            return divergence
        return if_possible(statistics.disagreement, lab, masks.with_reset(lab, Reset()), scaled)


@clause(
    "nested-keys/episode-statistics-survive-a-mask",
    MUST,
    needs=[needs.STATISTICS, needs.PARTIAL_RESET],
)
class EpisodeStatisticsSurviveAMask:
    """A masked reset restarts the length and return of the chosen rows, and of no other.

    A recorder that does not see the mask starts every row's count again, and reports short
    episodes that never happened.

    Example: Row 1 is reset while row 0 is at step 4. Row 0 ends at step 9, and reports a length of
    5.
    """

    answers_for = on(Feature.SPARING_MASK, Channel.STATISTICS)
    witnesses = (program(counters(3, 4), *steps(2), Reset(rows=(0,)), *steps(6)),)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def statistics_go_on_across_a_mask(lab: Lab) -> Divergence | None:
        unless_broken(lab, EpisodeStatisticsAgree.statistics_agree_with_the_rewards)
        _, run = masks.masked_runs(lab)[0]
        return statistics.disagreement(lab, run, statistics.rewards_are_scaled(lab))
