"""seeding: how a seed reaches the rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from vecspec.spec.bench import Bench, Record
from vecspec.spec.blame import Channel, Feature, Situation, on
from vecspec.spec.clause import MUST, SHOULD, Need, Witness, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.reset.options import require_accepted
from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.actions import Script
from vecspec.spec.closed.chance import reseeding
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import (
    Twins,
    accuse,
    compare,
    repeatability,
    repeats_from_construction,
    tolerance,
)
from vecspec.spec.closed.dialect.starts import (
    chance_of_match,
    samples,
    samples_in,
    starts_are_rich,
    starts_run,
)
from vecspec.spec.closed.exact import functional, history, masks, neighbours
from vecspec.spec.closed.lab import Lab, Session
from vecspec.spec.closed.relation import first_divergence, if_possible, unless_broken
from vecspec.spec.probes.counters import ENDLESS
from vecspec.spec.program import Program, Reset, Step, counters, program, steps
from vecspec.spec.traits import Seeding
from vecspec.spec.verdicts import (
    Basis,
    Blocked,
    Divergence,
    NotExercised,
    SubjectRaised,
    Unsupported,
)

SEEDS_BY_ROW = Need("seeds that go by row under a mask", lambda t: not t.seeds_count_in_mask)
OWN_STREAMS = Need(needs.ROW_STREAMS.text, needs.ROW_STREAMS.met)


@clause("seeding/seed-is-accepted", SHOULD)
class SeedIsAccepted:
    """A subject whose interface takes a seed accepts one.

    Training scripts seed their env first of all, and stop there if that raises.

    Example: `reset(seed=11)` raises a `TypeError` on a Gymnasium vector env.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        if bench.profile.declared.seeding is Seeding.NONE:
            raise Unsupported(f"needs {needs.SEEDS.text}")
        require_accepted(bench, Reset(seed=11))

    @closed(Basis.SINGLE_RUN, needs.CLOSED, edition=2)
    def seed_is_taken_or_refused(lab: Lab) -> Divergence | None:
        """A simulator may refuse a seed, and say so. An error about something else is a slip."""
        if lab.traits.seeding is not Seeding.NONE:
            runs.main(lab)
            return None

        def slip(session: Session) -> str:
            label = f"reset(seed={lab.seed})"
            error = session.attempt(label, partial(session.subject.reset, lab.seed, None, None))
            if error is None or isinstance(error, NotImplementedError | AssertionError):
                return ""
            slipped = isinstance(error, NameError | AttributeError | LookupError)
            says_so = "seed" in str(error).lower() and not slipped
            return "" if says_so else f"{SubjectRaised(label, error, False)}."

        if lab.rig.profile.declared.seeding is not Seeding.NONE and (told := lab.using(slip)[0]):
            return Divergence(f"{told} A reset without a seed works.")
        raise Unsupported(f"needs {needs.SEEDS.text}")


def _wider(lab: Lab) -> list[int]:
    return [width for width in neighbours.widths(lab) if width > lab.outline.num_envs]


@clause(
    "seeding/seed-reaches-rows-by-the-rule",
    MUST,
    needs=[needs.SEEDS, needs.ROW_STREAMS, needs.OWN_STATE],
)
class SeedReachesRowsByTheRule:
    """An integer seed reaches each row by the declared rule, such as seed + row.

    Otherwise a row cannot be replayed in a single env.

    Example: The rule is seed + row. `reset(seed=10)` seeds three rows with 10, 11 and nothing.
    """

    answers_for = on(Situation.ANY, Channel.SEED)
    witnesses = (
        Program(counters(*[3] * 5), (Reset(seed=2**31 - 100), Step())),
        Witness(Program(counters(3, 3), (Reset(seed=2**40 + 2**31), Step())), may_refuse=True),
    )

    @driven(Basis.MODEL, edition=2)
    def other_seeds_give_other_streams(bench: Bench) -> None:
        """Whatever rule derives the rows' seeds, it must use all of the one that was given."""
        if bench.traits.seeding is not Seeding.DISTINCT:
            return
        seeds = (11, 12, 13, 11 + 2**16)
        run = bench.run(Program(counters(3, 3, 3), tuple(map(Reset, seeds))))
        if not (run and run.finished) or Channel.SEED in run.judge.divergences:
            return
        bench.lines = run.lines
        for row, followed in enumerate(zip(*map(streams_after, run.records), strict=True)):
            for seed, stream in zip(seeds, followed, strict=True):
                first = seeds[followed.index(stream)]
                message = f"The seeds {first} and {seed} both gave row {row} the seed {stream}."
                bench.require(first == seed, message, row)

    @closed(Basis.CHANCE, needs.CLOSED)
    def each_row_heeds_the_seed(lab: Lab) -> Divergence | None:
        tolerance(lab)
        unless_broken(lab, history.forgets_resets)
        run, seeded = starts_run(lab), [s for s in samples(lab) if s.seed is not None]
        varies = False
        for row in run.rows:
            between = [sample.keys[row] for sample in samples(lab)]
            if len({sample.keys[row] for sample in seeded}) > 1:
                varies = True
            elif chance_of_match(between) ** (len(seeded) - 1) < limits.RARE_MATCH:
                message = f"its episodes are random, and {len(seeded)} seeds all begin the same one"
                return run.divergence(seeded[1].tick, row, message)
        if not varies:
            raise NotExercised("its episodes all begin alike")
        if lab.traits.seeding is not Seeding.OFFSET or not streams.seeds_by_offset(lab):
            return None
        unless_broken(lab, RowsGetDistinctStreams.rows_begin_differently)
        wide = (if_possible(streams.consecutive_seeds, lab, n) for n in _wider(lab))
        return next(filter(None, (streams.off_the_offset(lab, run) for run in wide if run)), None)


def streams_after(record: Record) -> list[int]:
    """The stream that each row follows after a full reset."""
    if not all(record.visited):
        raise NotExercised("the reset did not reach every row")
    return [visited[-1].stream for visited in record.visited]


@clause(
    "seeding/same-seed-same-trace",
    MUST,
    needs=[needs.SEEDS],
    since={2: {"needs": (needs.SEEDED_PROBES,)}},
)
class SameSeedSameTrace:
    """The same seed gives the same trace, in a new instance or after any other calls.

    Evaluation reseeds a used env and expects the same episodes each time.

    Example: Only the first seed is used, so a second `reset(seed=11)` on one instance starts other
    episodes.
    """

    answers_for = on(Situation.FULL_RESET, Channel.SEED)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        history = (*steps(2), Reset(seed=4), Step(), Reset(rows=(1,)), Reset(), *steps(2))
        witness = program(counters(2, 3, ENDLESS), *history, Reset(seed=11), Reset(seed=11), Step())
        both = [bench.run(witness), bench.run(witness.with_calls(witness.calls[:1]))]
        records = [record for run in both if run for record in run.records]
        first, *others = [streams_after(r) for r in records if r.call == Reset(seed=11)] or [[]]
        if any(run and Channel.SEED in run.judge.divergences for run in both):
            return  # the model has already placed this fault
        for again in others:
            message = f"Seed 11 gave the rows the seeds {first} once, and {again} another time."
            bench.require(again == first, message)

    @closed(Basis.EXACT, needs.OWN_STATE)
    def runs_repeat(lab: Lab) -> Divergence | None:
        found, claimed = repeatability(lab), lab.rig.profile.declared.deterministic
        if claimed is False and not found.comparable:
            raise Unsupported("it is declared nondeterministic")
        if lab.traits.seeding is Seeding.NONE:
            return repeats_from_construction(lab)
        if found.twins is Twins.SEED_LOST or (claimed and found.twins is Twins.NOISE):
            return found.divergence
        return history.forgets_resets(lab) or history.forgets_steps(lab)

    @closed(Basis.EXACT, needs.FUNCTIONAL, edition=2)
    def second_build_repeats_the_first(lab: Lab) -> Divergence | None:
        return functional.second_build(lab)


@clause("seeding/zero-is-a-seed", MUST, needs=[needs.SEEDS, needs.OWN_STATE])
class ZeroIsASeed:
    """Seed 0 seeds the rows as any other seed does.

    `if seed:` takes it for no seed, and it is the seed that people try first.

    Example: Two runs from `reset(seed=1)` are equal, and two from `reset(seed=0)` are not.
    """

    answers_for = on(Feature.SEED_ZERO, Channel.SEED, Channel.RAISED)
    calls = (Reset(seed=0), Step(), Reset(seed=0), Step(), Reset(seed=0, rows=(0,)), Step())
    witnesses = (Program(counters(3, 3), (*calls, Reset(seed=(5, 0)), Step())),)

    @closed(Basis.EXACT, needs.CLOSED)
    def zero_repeats(lab: Lab) -> Divergence | None:
        tolerance(lab)
        unless_broken(lab, history.forgets_resets)
        script: Script = [Reset(0), *lab.steps(3), Reset(), Reset(), Reset()]
        fresh, used = lab.play(script), lab.play([Reset(lab.seed), *script])
        for diff in compare(lab, fresh, used, start=1, shift=1)[:1]:
            if diff.tick < 5 or not if_possible(reseeding.unseeded_resets, lab):
                return used.divergence(
                    diff.tick, diff.row, f"seed 0 gave another run in a new instance: {diff}"
                )
        if not streams.is_random(lab):
            raise NotExercised("its episodes all begin alike")
        return None


def require_distinct(bench: Bench, seeds: Sequence[int], after: str) -> None:
    for row, stream in enumerate(seeds):
        twin = seeds.index(stream)
        message = f"After {after}, rows {twin} and {row} follow one stream, that of seed {stream}."
        bench.require(twin == row, message, row)


@clause("seeding/rows-get-distinct-streams", MUST, needs=[needs.SEEDS, needs.ROW_STREAMS])
class RowsGetDistinctStreams:
    """One seed gives every row a different stream.

    Rows that share a stream repeat each other's episodes, and the batch is smaller than it looks.

    Example: Two workers with two rows each count from seed + worker, so rows 1 and 2 both get 11.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        for width in (2, 4, 7, 9, 17, 33):
            with bench.open(counters(*[3] * width)) as run:
                for seed in (11, 0, 1):
                    (record,) = bench.play(run, Reset(seed=seed))
                    require_distinct(bench, streams_after(record), f"seed {seed}")

    @closed(Basis.CHANCE, needs.CLOSED)
    def rows_begin_differently(lab: Lab) -> Divergence | None:
        def among(seeded_only: bool, lab: Lab) -> Divergence | None:
            taken = [s for s in samples(lab) if s.seed is not None or not seeded_only]
            return reseeding.twin_rows(lab, starts_run(lab), taken, "under several seeds")

        def at_width(num_envs: int, lab: Lab) -> Divergence | None:
            run = streams.consecutive_seeds(lab, num_envs)
            return reseeding.twin_rows(lab, run, samples_in(run), f"in a batch of {num_envs}")

        wide = (partial(at_width, width) for width in _wider(lab))
        return first_divergence(lab, partial(among, True), partial(among, False), *wide)


@clause("seeding/list-seeds-each-row", MUST, needs=[needs.SEEDS, needs.SEED_LIST])
class ListSeedsEachRow:
    """A list of seeds gives each row its own entry.

    That is how chosen episodes are replayed.

    Example: `reset(seed=[5, 9, 2])` seeds the rows with 5, 6 and 7.
    """

    answers_for = on(Feature.SEED_LIST, Channel.SEED, Channel.RESEED, Channel.RAISED)
    probes = counters(2, 3, 4)
    calls = (Reset(seed=(31, 7, 19)), *steps(4), Reset(seed=(5, 5, 8)), Step())
    witnesses = (
        Program(probes, (*calls, Reset(seed=(40, 41, 50), rows=(0, 2)), Step())),
        Witness(program(probes, Step(), Reset(seed=(3, None, 9)), Step()), may_refuse=True),
    )

    @closed(Basis.EXACT, needs.CLOSED)
    def each_entry_seeds_its_row(lab: Lab) -> Divergence | None:
        tolerance(lab)
        unless_broken(lab, neighbours.undisturbed)
        seeds, steps = tuple(lab.seed + row for row in lab.rows), lab.steps(3)
        listed = lab.play([Reset(seeds), *steps])
        if lab.traits.seeding is Seeding.OFFSET:
            plain = lab.play([Reset(lab.seed), *steps])
            context = f"compared with the seed {lab.seed}, which stands for this list"
            if divergence := accuse(lab, plain, listed, compare(lab, plain, listed), context):
                return divergence
        changed = lab.play(
            [Reset(tuple(s + 500 * (row % 2) for row, s in enumerate(seeds))), *steps]
        )
        found = compare(lab, listed, changed)
        context = "compared with a list that gives this row the same seed"
        if divergence := accuse(
            lab, listed, changed, [diff for diff in found if diff.row % 2 == 0], context
        ):
            return divergence
        deaf = sorted(set(lab.rows[1::2]) - {diff.row for diff in found})
        if deaf and starts_are_rich(lab):
            return changed.divergence(
                0, deaf[0], "another entry for this row began the same episode"
            )
        if not found:
            raise NotExercised("its episodes all begin alike")
        return None


@clause(
    "seeding/masked-reset-seeds-by-row",
    MUST,
    needs=[needs.SEEDS, needs.ROW_STREAMS, needs.PARTIAL_RESET, needs.SEEDED_MASK],
)
class MaskedResetSeedsByRow:
    """A masked reset gives each chosen row the seed that a full reset would give it.

    Seeds that are counted off within the mask put a row on another row's stream.

    Example: A reset of row 2 alone with the seed 10 gives it 10, which is row 0's, and not 12.
    """

    answers_for = on(Situation.CHOSEN, Channel.SEED)
    calls = (Step(), Reset(seed=20, rows=(2,)), Step(), Reset(seed=30, rows=(1, 3)), Step())
    witnesses = (program(counters(*[ENDLESS] * 4), *calls),)

    @closed(Basis.EXACT, needs.CLOSED, OWN_STREAMS, SEEDS_BY_ROW)
    def masked_rows_get_their_own_seed(lab: Lab) -> Divergence | None:
        tolerance(lab)
        unless_broken(lab, history.forgets_resets, history.forgets_steps, neighbours.undisturbed)
        rows, _ = masks.masked_runs(lab)[-1]
        if not streams.is_random(lab):
            raise NotExercised("its episodes all begin alike")
        before = runs.opening(lab)[: runs.calm(lab)]
        masked, full = (lab.play([*before, Reset(lab.seed + 500, r)]) for r in (rows, None))
        unseeded, plain = (lab.play([*before, Reset(None, r)]) for r in (rows, None))
        if compare(lab, plain, unseeded, rows):
            raise Blocked
        found = compare(lab, full, masked, rows, channels=[Channel.OBSERVATION])
        return accuse(lab, full, masked, found, "compared with a full reset with this seed")
