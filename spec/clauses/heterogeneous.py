"""heterogeneous: rows that differ from one another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from vecspec.spec import needs
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.declared import batched_problem
from vecspec.spec.finding import Unsupported
from vecspec.spec.layouts import Layout, space_of
from vecspec.spec.probe import ENDLESS, Ending, Probe
from vecspec.spec.program import Program, Reset, counters, program, steps
from vecspec.spec.subject import HasSpaces
from vecspec.spec.topics import Channel, Feature, Situation, on
from vecspec.spec.trees import difference
from vecspec.spec.trial import try_program
from vecspec.spec.witnesses import tour

UNLIKE: tuple[tuple[Layout, Layout], ...] = (
    ("long-control", "single"),  # the second would broadcast into the first
    ("tight", "long-control"),
    ("uint8", "float64"),
    ("tight", "wide-control"),  # only the bounds differ
    ({"a": "tight"}, {"a": "tight", "b": "matrix"}),
    ({"a": "tight", "b": "tight"}, {"a": "tight", "c": "tight"}),
    ({"a": "tight", "b": "long-control"}, {"a": "tight", "b": "single"}),
    ("control", "fine-control"),
)


def _unlike_programs(bench: Bench) -> Iterator[Program]:
    calls = (*steps(4), Reset(rows=(0,)), *steps(2))
    for index, pair in enumerate(UNLIKE[:: 2 if bench.traits.slow_start else 1]):
        # The odd row is the last, or the middle one.
        layouts = (pair[0], pair[index % 2], pair[1 - index % 2])
        yield program([Probe((2 + r,), observation=one) for r, one in enumerate(layouts)], *calls)
        if index < 4 and not bench.traits.changes_actions:
            yield program([Probe((2 + r,), action=one) for r, one in enumerate(layouts)], *calls)


@clause(
    "heterogeneous/rows-keep-their-own-schedule",
    MUST,
    answers_for=on(
        Situation.BESIDE_BOUNDARY,
        *(Channel.STEPS, Channel.RESTARTS, Channel.ACTION),
        *(Channel.OBSERVATION, Channel.REWARD, Channel.FLAGS),
    ),
)
def rows_keep_their_own_schedule(bench: Bench) -> None:
    """A row steps on undisturbed while another row ends or restarts.

    With step limits of 2 and 3, one row is truncated on every second step and the other on every
    third. If they restart together, the longer episodes are never seen to their end.
    """
    bench.run(program(counters(2, 3, endings=(Ending.TRUNCATED,)), *steps(13)))
    bench.run(program(counters(ENDLESS, 1, 5, 2), *steps(8)))


@clause(
    "heterogeneous/unlike-rows-are-kept-exactly",
    MUST,
    needs=[needs.SAME_OBSERVATIONS],
    answers_for=on(
        Feature.UNLIKE_ROWS,
        *(Channel.OBSERVATION, Channel.OBSERVATION_DTYPE, Channel.FINAL_OBSERVATION),
        *(Channel.ACTION, Channel.ACTION_DTYPE),
    ),
)
def unlike_rows_are_kept_exactly(bench: Bench) -> None:
    """Rows that differ in shapes, dtypes, keys or bounds are kept exactly, or refused.

    A subject that sizes its buffers by the first row broadcasts, casts or drops the data of the
    others in silence.
    """
    for witness in _unlike_programs(bench):
        bench.run(witness)


@clause(
    "heterogeneous/refusal-comes-at-construction",
    SHOULD,
    needs=[needs.SAME_OBSERVATIONS],
    answers_for=on(Feature.UNLIKE_ROWS, Channel.RAISED),
)
def refusal_comes_at_construction(bench: Bench) -> None:
    """A subject that cannot batch unlike rows says so at construction.

    A shape error from the middle of a later call does not tell the user that the rows differ.
    """
    for witness in _unlike_programs(bench):
        bench.run(witness)


@clause("heterogeneous/declared-spaces-cover-every-row", SHOULD, needs=[needs.SAME_ACTIONS])
def declared_spaces_cover_every_row(bench: Bench) -> None:
    """A subject that accepts rows with different action spaces does not declare the first row's
    for all.

    The policy is built from the declaration, and would never give the others their whole range.
    """
    for pair in (("tight", "wide-control"), ("discrete-start", "discrete-large")):
        witness = program([Probe(action=layout) for layout in pair], *steps(1))
        trial = bench.run(witness)
        if trial and Situation.CONSTRUCTION in trial.run.situations:
            bench.required = True  # refused
        elif trial and trial.finished:
            with bench.open(witness.probes) as run:
                if bench.traits.tensordict or not isinstance(run.subject, HasSpaces):
                    raise Unsupported("no Gymnasium spaces are declared")
                with bench.rig.calling("reading the spaces"):
                    declared = run.subject.spaces()
                first, second = map(space_of, pair)
                whole = declared.action
                alike = whole is None or not batched_problem(first, whole, len(run.probes))
                message = f"Row 1 has the action space {second}, and only {first} is declared."
                bench.require(not (alike and declared.single_action == first), message)


@clause(
    "heterogeneous/any-width-is-accepted",
    SHOULD,
    answers_for=on(Situation.CONSTRUCTION, Channel.RAISED),
)
def any_width_is_accepted(bench: Bench) -> None:
    """A batch may have any number of rows, from one up.

    One row is for evaluation and debugging, and the others rarely divide evenly among workers.
    """
    widths = [1, 2, 5, 7, 9]
    if not bench.traits.slow_start:
        widths = [*widths, 16] if bench.traits.tensordict else [*range(1, 14), 16, 17]
    for width in sorted({bench.width(width) for width in widths}):
        bench.run(tour(width))
    if not bench.traits.slow_start and not bench.traits.tensordict:
        for width, length in ((14, 7), (15, 7), (32, 7), (33, 7), (65, 7), (258, 4)):
            wide = tour(bench.width(width))
            bench.run(wide.with_calls(wide.calls[:length]))
    if bench.profile.declared.width_multiple is None and bench.width(3) != 3:
        unfitted = program(bench.fitted(counters(2, 2, 2))[:3])
        bench.evidence.divergences += try_program(bench.rig, unfitted).divergences


@clause(
    "heterogeneous/row-ignores-its-neighbours",
    MUST,
    needs=[needs.SEEDS, needs.ROW_STREAMS, needs.SAME_OBSERVATIONS, needs.SAME_REWARDS],
)
def row_ignores_its_neighbours(bench: Bench) -> None:
    """A row's results do not depend on the other rows, nor on how many there are.

    Otherwise a result cannot be repeated with another batch width or number of workers.
    """
    own = Probe((3, 2))
    seen: dict[str, Any] = {}
    count = 8 if bench.traits.restarts else 1  # explicit resets would shift the calls
    for name, others in {
        "beside one endless row": counters(ENDLESS),
        "beside six rows with short episodes": counters(1, 2, 3, 1, 4, 2),
    }.items():
        trial = bench.run(program([own, *others], *steps(count)))
        if not trial or not trial.finished:
            return
        rows = [record.results[0] for record in trial.run.records]
        seen[name] = [row and (row.observation, row.reward) for row in rows]
        bench.lines = trial.run.lines
    (first, alone), (second, crowded) = seen.items()
    for number, pair in enumerate(zip(alone, crowded, strict=True), 1):
        context = f"At call {number}, row 0 {second} is not as it is {first}"
        bench.require_no(difference(*pair), context, row=0)
