"""seeding: which random stream each row follows."""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Sequence

import numpy as np

from vecspec.spec import needs
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.clauses.reset_explicit import require_accepted
from vecspec.spec.finding import NotExercised, Unsupported
from vecspec.spec.probe import ENDLESS
from vecspec.spec.program import Program, Reset, Step, counters, program, steps
from vecspec.spec.run import Record
from vecspec.spec.topics import Channel, Feature, Situation, on
from vecspec.spec.traits import Seeding
from vecspec.spec.witnesses import boundaries


def _streams(record: Record) -> list[int]:
    """The stream that each row follows after a full reset."""
    if not all(record.visited):
        raise NotExercised("the reset did not reach every row")
    return [visited[-1].stream for visited in record.visited]


def _require_distinct(bench: Bench, streams: Sequence[int], after: str) -> None:
    for row, stream in enumerate(streams):
        twin = streams.index(stream)
        message = f"After {after}, rows {twin} and {row} follow one stream, that of seed {stream}."
        bench.require(twin == row, message, row)


@clause("seeding/seed-is-accepted", SHOULD)
def seed_is_accepted(bench: Bench) -> None:
    """A subject whose interface takes a seed accepts one.

    Training scripts seed their env first of all, and stop there if that raises.
    """
    if bench.profile.declared.seeding is Seeding.NONE:
        raise Unsupported(f"needs {needs.SEEDS.text}")
    require_accepted(bench, Reset(seed=11))


@clause(
    "seeding/seed-reaches-rows-by-the-rule",
    MUST,
    needs=[needs.SEEDS, needs.ROW_STREAMS],
    answers_for=on(Situation.ANY, Channel.SEED),
)
def seed_reaches_rows_by_the_rule(bench: Bench) -> None:
    """An integer seed reaches each row by the declared rule, such as seed + row.

    Otherwise a row cannot be replayed in a single env.
    """
    bench.run(Program(counters(*[3] * 5), (Reset(seed=2**31 - 100), Step())))
    bench.run(Program(counters(3, 3), (Reset(seed=2**40 + 2**31), Step())), may_refuse=True)


@clause(
    "seeding/same-seed-same-trace",
    MUST,
    needs=[needs.SEEDS],
    answers_for=on(Situation.FULL_RESET, Channel.SEED),
)
def same_seed_same_trace(bench: Bench) -> None:
    """The same seed gives the same trace, in a new instance or after any other calls.

    Evaluation reseeds a used env and expects the same episodes each time.
    """
    history = (*steps(2), Reset(seed=4), Step(), Reset(rows=(1,)), Reset(), *steps(2))
    witness = program(counters(2, 3, ENDLESS), *history, Reset(seed=11), Reset(seed=11), Step())
    trials = [bench.run(witness), bench.run(witness.with_calls(witness.calls[:1]))]
    records = [record for trial in trials if trial for record in trial.run.records]
    first, *others = [_streams(r) for r in records if r.call == Reset(seed=11)] or [[]]
    if any(trial and Channel.SEED in trial.run.judge.slips for trial in trials):
        return  # the model has already placed this fault
    for streams in others:
        message = f"Seed 11 gave the rows the seeds {first} once, and {streams} another time."
        bench.require(streams == first, message)


@clause(
    "seeding/zero-is-a-seed",
    MUST,
    needs=[needs.SEEDS],
    answers_for=on(Feature.SEED_ZERO, Channel.SEED, Channel.RAISED),
)
def zero_is_a_seed(bench: Bench) -> None:
    """Seed 0 seeds the rows as any other seed does.

    `if seed:` takes it for no seed, and it is the seed that people try first.
    """
    calls = (Reset(seed=0), Step(), Reset(seed=0), Step(), Reset(seed=0, rows=(0,)), Step())
    bench.run(Program(counters(3, 3), (*calls, Reset(seed=(5, 0)), Step())))


@clause("seeding/rows-get-distinct-streams", MUST, needs=[needs.SEEDS, needs.ROW_STREAMS])
def rows_get_distinct_streams(bench: Bench) -> None:
    """One seed gives every row a different stream.

    Rows that share a stream repeat each other's episodes, and the batch is smaller than it looks.
    """
    for width in (4, 7) if bench.traits.slow_start else (2, 4, 7, 9, 17, 33):
        with bench.open(counters(*[3] * width)) as run:
            for seed in (11, 0, 1):
                (record,) = bench.play(run, Reset(seed=seed))
                _require_distinct(bench, _streams(record), f"seed {seed}")


@clause(
    "seeding/list-seeds-each-row",
    MUST,
    needs=[needs.SEEDS, needs.SEED_LIST],
    answers_for=on(Feature.SEED_LIST, Channel.SEED, Channel.RESEED, Channel.RAISED),
)
def list_seeds_each_row(bench: Bench) -> None:
    """A list of seeds gives each row its own entry.

    That is how chosen episodes are replayed.
    """
    probes = counters(2, 3, 4)
    calls = (Reset(seed=(31, 7, 19)), *steps(4), Reset(seed=(5, 5, 8)), Step())
    bench.run(Program(probes, (*calls, Reset(seed=(40, 41, 50), rows=(0, 2)), Step())))
    bench.run(program(probes, Step(), Reset(seed=(3, None, 9)), Step()), may_refuse=True)


@clause(
    "seeding/masked-reset-seeds-by-row",
    MUST,
    needs=[needs.SEEDS, needs.ROW_STREAMS, needs.PARTIAL_RESET, needs.SEEDED_MASK],
    answers_for=on(Situation.CHOSEN, Channel.SEED),
)
def masked_reset_seeds_by_row(bench: Bench) -> None:
    """A masked reset gives each chosen row the seed that a full reset would give it.

    Seeds that are counted off within the mask put a row on another row's stream.
    """
    calls = (Step(), Reset(seed=20, rows=(2,)), Step(), Reset(seed=30, rows=(1, 3)), Step())
    bench.run(program(counters(*[ENDLESS] * 4), *calls))


@clause(
    "seeding/autoreset-continues-the-stream",
    MUST,
    needs=[needs.AUTORESET],
    answers_for=on(Situation.ANY, Channel.RESEED),
)
def autoreset_continues_the_stream(bench: Bench) -> None:
    """An autoreset does not seed the row again.

    With the same seed, every episode is the first one. With the next seed, a row repeats its
    neighbour.
    """
    bench.run(boundaries())


@clause(
    "seeding/unseeded-reset-continues-the-stream",
    MUST,
    answers_for=on((Situation.FULL_RESET, Situation.CHOSEN), Channel.RESEED),
)
def unseeded_reset_continues_the_stream(bench: Bench) -> None:
    """A reset without a seed continues each row's stream.

    A remembered seed replays one episode for ever, and a fresh one makes the run unrepeatable.
    """
    bench.run(program(counters(5, 7), Step(), Reset(), Step(), Reset(rows=(1,)), Step(), Reset()))


@clause("seeding/unseeded-rows-differ", SHOULD, needs=[needs.ROW_STREAMS])
def unseeded_rows_differ(bench: Bench) -> None:
    """Rows that were never seeded do not share a stream.

    A default seed, or copies of one sub-env, make every row play the same episodes.
    """
    with bench.open(counters(3, 3, 3, 3)) as run:
        (record,) = bench.play(run, Reset())
        _require_distinct(bench, _streams(record), "a first reset without a seed")


def global_generators() -> dict[str, bytes]:
    """The state of each global generator that the caller may be using."""
    states = {"random": random.getstate(), "numpy.random": np.random.get_state()}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().tolist()
    return {name: pickle.dumps(state) for name, state in states.items()}


@clause("seeding/global-generators-are-left-alone", SHOULD, needs=[needs.SEEDS])
def global_generators_are_left_alone(bench: Bench) -> None:
    """Seeding a subject does not touch the caller's global generators.

    Otherwise each evaluation rewinds the learner's exploration and minibatch order.
    """
    with bench.open(counters(3, 3)) as run:
        bench.play(run, Reset())  # a subject may start up only now
        before = global_generators()
        bench.play(run, Reset(seed=11))
        after = global_generators()
        for name, state in before.items():
            bench.require(after[name] == state, f"The seeded reset changed the state of `{name}`.")
