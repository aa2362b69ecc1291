"""seeding: what happens to the streams where no seed is given."""

from __future__ import annotations

from collections import Counter

from vecspec.spec.bench import Bench, TeamRun
from vecspec.spec.blame import Channel, Situation, on
from vecspec.spec.clause import MUST, SHOULD, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.seeding.seeds import (
    RowsGetDistinctStreams,
    require_distinct,
    streams_after,
)
from vecspec.spec.clauses.witnesses import boundaries
from vecspec.spec.closed import generators, limits, restarts, runs
from vecspec.spec.closed.appearance import steadiness
from vecspec.spec.closed.chance import reseeding
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import Twins, repeatability, tolerance, twin
from vecspec.spec.closed.dialect.starts import record_starts, samples, samples_in, start_region
from vecspec.spec.closed.exact import autoresets
from vecspec.spec.closed.lab import Lab, Session
from vecspec.spec.closed.relation import NOISY, Fault, if_possible, require, unless_broken
from vecspec.spec.probes.tensordict.roles import SEEDED
from vecspec.spec.program import Reset, Step, counters, program
from vecspec.spec.teams.drills import NEEDS, PLAIN, sound
from vecspec.spec.traits import Seeding
from vecspec.spec.verdicts import Basis, Blocked, Divergence, NotExercised, Unsupported


@clause("seeding/autoreset-continues-the-stream", MUST, needs=[needs.AUTORESET])
class AutoresetContinuesTheStream:
    """An autoreset does not seed the row again.

    With the same seed, every episode is the first one. With the next seed, a row repeats its
    neighbour.

    Example: Each autoreset passes the stored seed, so a row's second episode begins as its first
    did.
    """

    answers_for = on(Situation.ANY, Channel.RESEED)
    witnesses = (boundaries(),)

    @closed(Basis.CHANCE, needs.CLOSED)
    def autoresets_go_on_drawing(lab: Lab) -> Divergence | None:
        if lab.edition >= 2:
            unless_broken(lab, reseeding.starts_stand_still)
        if found := reseeding.automatic_resets(lab) or restarts.divergence_of(lab, Fault.STREAM):
            return found
        require(reseeding.match_chance(lab) < 1, "its episodes all begin alike")
        if if_possible(autoresets.against_explicit, lab) is None:
            clear = streams.is_quiet(lab) or start_region(lab).fixed.any()
            require(clear or (lab.edition >= 2 and steadiness.autoresets_draw_anew(lab)), NOISY)
            most = max(Counter(ending.row for ending in runs.endings(lab, followed=1)).values())
            telling = reseeding.match_chance(lab, firsts=True) ** most <= limits.UNLIKELY
            require(telling, "too few episodes began by themselves to tell a repeat from chance")
        return None


@clause("seeding/unseeded-reset-continues-the-stream", MUST, needs=[needs.OWN_STATE])
class UnseededResetContinuesTheStream:
    """A reset without a seed continues each row's stream.

    A remembered seed replays one episode for ever, and a fresh one makes the run unrepeatable.

    Example: After `reset(seed=10)`, a plain `reset()` passes 10 again.
    """

    answers_for = on((Situation.FULL_RESET, Situation.CHOSEN), Channel.RESEED)
    witnesses = (
        program(counters(5, 7), Step(), Reset(), Step(), Reset(rows=(1,)), Step(), Reset()),
    )

    @closed(Basis.CHANCE, needs.CLOSED)
    def unseeded_resets_go_on_drawing(lab: Lab) -> Divergence | None:
        divergence = reseeding.unseeded_resets(lab)
        if divergence is None and reseeding.match_chance(lab) == 1:
            raise NotExercised("its episodes all begin alike")
        return divergence


@clause(
    "seeding/unseeded-rows-differ",
    SHOULD,
    needs=[needs.ROW_STREAMS, needs.OWN_STATE, needs.NEW_INSTANCES],
)
class UnseededRowsDiffer:
    """Rows that were never seeded do not share a stream.

    A default seed, or copies of one sub-env, make every row play the same episodes.

    Example: The rows are copies of one sub-env with its generator. Without a seed, all begin at the
    same place.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        with bench.open(counters(3, 3, 3, 3)) as run:
            (record,) = bench.play(run, Reset())
            require_distinct(bench, streams_after(record), "a first reset without a seed")

    @closed(Basis.CHANCE, needs.CLOSED)
    def unseeded_rows_begin_differently(lab: Lab) -> Divergence | None:
        if lab.traits.seeding is not Seeding.NONE:
            unless_broken(lab, RowsGetDistinctStreams.rows_begin_differently)
        run = record_starts(lab, [None] * len(samples(lab)))
        return reseeding.twin_rows(lab, run, samples_in(run), "without ever being seeded")


_NOR_DRAWS = (
    "A subject does not seed the caller's global generators, nor a simulator draw from them."
)


@clause(
    "seeding/global-generators-are-left-alone",
    SHOULD,
    needs=[needs.SEEDS, needs.OWN_STATE],
    since={2: {"needs": (needs.SEEDED_PROBES, needs.OWN_STATE), "rule": _NOR_DRAWS}},
)
class GlobalGeneratorsAreLeftAlone:
    """Seeding a subject does not touch the caller's global generators.

    Otherwise each evaluation rewinds the learner's exploration and minibatch order.

    Example: `reset(seed=0)` calls `np.random.seed(0)`, so the learner draws the same minibatches
    after each evaluation.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        with bench.open(counters(3, 3)) as run:
            bench.play(run, Reset())  # a subject may start up only now
            before = generators.states()
            bench.play(run, Reset(seed=11))
            names = "`, `".join(generators.changed_since(before))
            bench.require(not names, f"The seeded reset changed the state of `{names}`.")

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def global_generators_stay(lab: Lab) -> Divergence | None:
        def touched(session: Session) -> list[str]:
            session.do(Reset())  # a subject may start up only now
            before = generators.states()
            session.do(Reset(lab.seed))
            return generators.changed_since(before)

        require(lab.traits.seeding is not Seeding.NONE, "its reset takes no seed")
        require(not lab.rig.profile.seeded_globally, "the kit seeds the global generators for it")
        names, run = lab.using(touched)
        lab.complete(run)
        return (
            run.divergence(1, None, f"the reset changed the state of `{names[0]}`")
            if names
            else None
        )

    @closed(Basis.SINGLE_RUN, needs.CLOSED, edition=2)
    def nothing_is_drawn_from_them(lab: Lab) -> Divergence | None:
        unseeded = lab.rig.profile.seeded_globally
        names = "`, `".join(unseeded or twin(lab).drew_from)
        whose = ", which its own seed does not reach" * bool(unseeded)
        return Divergence(f"It draws from `{names}`{whose}.") if names else None


@clause(
    "seeding/noise-follows-the-seed", SHOULD, needs=[needs.SEEDS, needs.CLOSED, needs.OWN_STATE]
)
class NoiseFollowsTheSeed:
    """Two runs that begin alike, and get the same actions, differ by no more than rounding.

    Noise from a generator that the seed does not reach makes a run unrepeatable. From outside it
    looks just like a simulator that is nondeterministic by design, which should declare
    `deterministic=false`.

    Example: Sensor noise comes from an unseeded `default_rng()`, so two runs with one seed part at
    the first step.
    """

    @closed(Basis.EXACT)
    def relation(lab: Lab) -> Divergence | None:
        found, claimed = repeatability(lab), lab.rig.profile.declared.deterministic
        if claimed is False:
            raise Unsupported("it is declared nondeterministic")
        if found.twins is Twins.NOISE and not claimed:
            return found.divergence
        tolerance(lab)
        return None


@clause("seeding/rollout-continues-the-stream", MUST, needs=[*NEEDS, needs.SEEDS])
class RolloutContinuesTheStream:
    """A rollout does not seed the rows again.

    With a remembered seed, every rollout of a training run begins with the same episodes.

    Example: After `set_seed(11)`, two rollouts in a row begin with the same observations.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        def seeded_rows(run: TeamRun) -> list[int]:
            return sorted({entry.state.row for entry in run.entries() if entry.event == SEEDED})

        with sound(bench, PLAIN) as run:
            if not hasattr(run.env, "set_seed"):
                raise Unsupported("needs a set_seed method")
            with run.calling("set_seed(11)"):
                run.env.set_seed(11)
            run.reset()
            if not seeded_rows(run):
                raise NotExercised("the seed did not reach the rows")
            run.reset()
            for _ in range(3):
                run.step_and_maybe_reset()
            if seeded_rows(run):
                raise Blocked("another fault got in the way: its resets seed the rows again")
            for stop in (False, True):
                run.rollout(4, stop=stop)
                rows = seeded_rows(run)
                bench.require(not rows, f"The rollout seeded the rows {rows} again.")
