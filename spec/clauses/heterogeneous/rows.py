"""heterogeneous: rows that differ from one another."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from vecspec.spec.bench import Bench
from vecspec.spec.blame import Channel, Feature, Situation, on
from vecspec.spec.clause import MUST, SHOULD, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.nested_keys.declarations import declared_on
from vecspec.spec.clauses.witnesses import tour
from vecspec.spec.closed import runs, single_env
from vecspec.spec.closed.appearance import landmarks
from vecspec.spec.closed.chance import numbers, restarting
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import accuse, compare
from vecspec.spec.closed.exact import carrying, functional, masks, neighbours
from vecspec.spec.closed.exact.neighbours import Disturbance
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.relation import NOISY, if_possible, unless_broken
from vecspec.spec.compare import batched_problem
from vecspec.spec.probes.counters import ENDLESS, Ending, Probe
from vecspec.spec.probes.layouts import Layout, space_of
from vecspec.spec.program import Program, Reset, counters, program, steps
from vecspec.spec.traits import Seeding
from vecspec.spec.values import difference
from vecspec.spec.verdicts import Basis, Divergence, NotExercised, Unsupported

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


@clause("heterogeneous/rows-keep-their-own-schedule", MUST)
class RowsKeepTheirOwnSchedule:
    """A row steps on undisturbed while another row ends or restarts.

    With step limits of 2 and 3, one row is truncated on every second step and the other on every
    third. If they restart together, the longer episodes are never seen to their end.

    Example: Row 0 is truncated at step 2, and row 1 gets a new goal in the middle of its episode.
    """

    answers_for = on(
        Situation.BESIDE_BOUNDARY,
        *(Channel.STEPS, Channel.RESTARTS, Channel.ACTION),
        *(Channel.OBSERVATION, Channel.REWARD, Channel.FLAGS),
    )
    witnesses = (
        program(counters(2, 3, endings=(Ending.TRUNCATED,)), *steps(13)),
        program(counters(ENDLESS, 1, 5, 2), *steps(8)),
    )

    @closed(Basis.EXACT)
    def other_rows_endings_do_not_matter(lab: Lab) -> Divergence | None:
        if lab.tends:
            unless_broken(lab, masks.spares)
        runs.endings(lab)
        lacking = "no two runs differed in the other rows' endings alone"
        return neighbours.disturbance(lab, Disturbance.ENDINGS, lacking)

    @closed(Basis.CHANCE, needs.CLOSED, needs.AUTORESET, edition=2)
    def nothing_happens_when_others_restart(lab: Lab) -> Divergence | None:
        """Under noise this finds faults, and is no evidence against one in hidden state."""
        with suppress(NotExercised):
            return RowsKeepTheirOwnSchedule.other_rows_endings_do_not_matter(lab)
        unless_broken(lab, neighbours.undisturbed)
        found = numbers.when_others_restart(lab, standing=False)
        found = found or landmarks.borrowed_limit(lab, from_others=True)
        if not (found or lab.traits.seeding is Seeding.NONE or carrying.has_curriculum(lab)):
            found = if_possible(restarting.restart_disturbs, lab)
        return found or RowsKeepTheirOwnSchedule.other_rows_endings_do_not_matter(lab)


def _unlike_programs() -> Iterator[Program]:
    calls = (*steps(4), Reset(rows=(0,)), *steps(2))
    for index, pair in enumerate(UNLIKE):
        # The odd row is the last, or the middle one.
        layouts = (pair[0], pair[index % 2], pair[1 - index % 2])
        yield program([Probe((2 + r,), observation=one) for r, one in enumerate(layouts)], *calls)
        if index < 4:
            yield program([Probe((2 + r,), action=one) for r, one in enumerate(layouts)], *calls)


_MAY_DIFFER = (needs.SAME_OBSERVATIONS, needs.UNLIKE_ROWS)
_VALUES = (Channel.OBSERVATION, Channel.FINAL_OBSERVATION, Channel.ACTION, Channel.ACTION_DTYPE)
_KEEP_THEIR_VALUES = {
    "rule": "Rows that differ in shapes, dtypes, keys or bounds keep every value, or are refused.",
    "needs": _MAY_DIFFER,
    "answers_for": on(Feature.UNLIKE_ROWS, *_VALUES),
}


@clause(
    "heterogeneous/unlike-rows-are-kept-exactly",
    MUST,
    needs=[needs.SAME_OBSERVATIONS],
    since={2: _KEEP_THEIR_VALUES},
)
class UnlikeRowsAreKeptExactly:
    """Rows that differ in shapes, dtypes, keys or bounds are kept exactly, or refused.

    A subject that sizes its buffers by the first row broadcasts, casts or drops the data of the
    others in silence.

    Example: Row 0 observes integers and row 1 floats. The batch takes row 0's dtype, and turns 0.7
    into 0.
    """

    answers_for = on(
        Feature.UNLIKE_ROWS,
        *(Channel.OBSERVATION, Channel.OBSERVATION_DTYPE, Channel.FINAL_OBSERVATION),
        *(Channel.ACTION, Channel.ACTION_DTYPE),
    )
    witnesses = tuple(_unlike_programs())


@clause("heterogeneous/unlike-rows-keep-their-dtypes", SHOULD, needs=_MAY_DIFFER, edition=2)
class UnlikeRowsKeepTheirDtypes:
    """Rows that observe in different dtypes keep them, or are refused.

    Stacking promotes them to a common one. No value is lost, but a row's bytes arrive as floats,
    and models choose their preprocessing by dtype.

    Example: Row 0 observes uint8 and row 1 float64, and both come back as float64.
    """

    answers_for = on(Feature.UNLIKE_ROWS, Channel.OBSERVATION_DTYPE)
    witnesses = tuple(_unlike_programs())


@clause(
    "heterogeneous/refusal-comes-at-construction",
    SHOULD,
    needs=[needs.SAME_OBSERVATIONS],
    since={2: {"needs": _MAY_DIFFER}},
)
class RefusalComesAtConstruction:
    """A subject that cannot batch unlike rows says so at construction.

    A shape error from the middle of a later call does not tell the user that the rows differ.

    Example: The rows have 3 and 4 sensors. The constructor succeeds, and the first reset raises a
    broadcasting error.
    """

    answers_for = on(Feature.UNLIKE_ROWS, Channel.RAISED)
    witnesses = tuple(_unlike_programs())


@clause(
    "heterogeneous/declared-spaces-cover-every-row",
    SHOULD,
    needs=[needs.SAME_ACTIONS],
    since={2: {"needs": (needs.SAME_ACTIONS, needs.UNLIKE_ROWS)}},
)
class DeclaredSpacesCoverEveryRow:
    """A subject that accepts rows with different action spaces does not declare the first row's
    for all.

    The policy is built from the declaration, and would never give the others their whole range.

    Example: Row 0 has 3 actions and row 1 has 5. The batch declares `Discrete(3)` for both.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        for pair in (("tight", "wide-control"), ("discrete-start", "discrete-large")):
            witness = program([Probe(action=layout) for layout in pair], *steps(1))
            tried = bench.run(witness)
            if tried and tried.raised and tried.raised.in_construction:
                bench.required = True  # refused
            elif tried and tried.finished:
                declared, (first, second) = declared_on(bench, tried.probes), map(space_of, pair)
                whole = declared.action
                alike = whole is None or not batched_problem(first, whole, tried.width)
                message = f"Row 1 has the action space {second}, and only {first} is declared."
                bench.require(not (alike and declared.single_action == first), message)


@clause("heterogeneous/any-width-is-accepted", SHOULD)
class AnyWidthIsAccepted:
    """A batch may have any number of rows, from one up.

    One row is for evaluation and debugging, and the others rarely divide evenly among workers.

    Example: Four rows work, and a single row raises because a dimension was squeezed away.
    """

    answers_for = on(Situation.CONSTRUCTION, Channel.RAISED)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        for width in sorted({bench.width(width) for width in (*range(1, 14), 16, 17)}):
            bench.judge(tour(width))
        for width, length in ((14, 7), (15, 7), (32, 7), (33, 7), (65, 7), (258, 4)):
            wide = tour(bench.width(width))
            bench.judge(wide.with_calls(wide.calls[:length]))
        if bench.profile.declared.width_multiple is None and bench.width(3) != 3:
            bench.judge(program(counters(2, 2, 2)), padded=False)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def other_widths_can_be_built(lab: Lab) -> Divergence | None:
        if lab.has_one_width:
            raise NotExercised("--num-envs, or the one instance, fixes the width")
        undeclared = (
            lab.rig.profile.declared.width_multiple is None and lab.traits.width_multiple != 1
        )
        for width in [3] if undeclared else neighbours.widths(lab):
            neighbours.at_width(lab, width)
        return None


@clause(
    "heterogeneous/row-ignores-its-neighbours",
    MUST,
    needs=[needs.SEEDS, needs.ROW_STREAMS, needs.SAME_OBSERVATIONS, needs.SAME_REWARDS],
)
class RowIgnoresItsNeighbours:
    """A row's results do not depend on the other rows, nor on how many there are.

    Otherwise a result cannot be repeated with another batch width or number of workers.

    Example: A speed is normalised without `axis=`, so row 0 moves differently when row 1 takes
    another action.
    """

    @driven(Basis.EXACT)
    def check(bench: Bench) -> None:
        own = Probe((3, 2))
        seen: dict[str, Any] = {}
        count = 8 if bench.traits.restarts else 1  # explicit resets would shift the calls
        for name, others in {
            "beside one endless row": counters(ENDLESS),
            "beside six rows with short episodes": counters(1, 2, 3, 1, 4, 2),
        }.items():
            run = bench.run(program([own, *others], *steps(count)))
            if not run or not run.finished:
                return
            rows = [record.results[0] for record in run.records]
            seen[name] = [row and (row.observation, row.reward) for row in rows]
            bench.lines = run.lines
        (first, alone), (second, crowded) = seen.items()
        for number, pair in enumerate(zip(alone, crowded, strict=True), 1):
            context = f"At call {number}, row 0 {second} is not as it is {first}"
            bench.require_no(difference(*pair), context, row=0)

    @closed(Basis.EXACT)
    def other_rows_actions_do_not_matter(lab: Lab) -> Divergence | None:
        divergence = neighbours.disturbance(lab, Disturbance.ACTIONS, NOISY)
        if divergence or lab.traits.seeding is not Seeding.OFFSET or not lab.traits.closed:
            return divergence
        unless_broken(lab, neighbours.undisturbed)
        main = runs.main(lab)
        wider = [width for width in neighbours.widths(lab) if width > main.num_envs]
        for width in neighbours.widths(lab):
            # One width is followed through whole episodes, with the main run's last row not last.
            steps = [len(runs.opening(lab, far=True)) - 1] * (width in wider[:1])
            if other := if_possible(neighbours.at_width, lab, width, *steps):
                # Rows that are unlike may get their parameters by their place in the batch.
                alike = streams.seeds_by_offset(lab) and not lab.rig.settings.policy
                rows = other.rows[: len(main.rows)] if alike else lab.team_of(0)
                found = [] if lab.rig.settings.policy else compare(lab, main, other, rows)
                context = f"compared with the same row in a batch of {main.num_envs}"
                if divergence := accuse(lab, main, other, found, context):
                    return divergence
        return None


@clause("heterogeneous/row-equals-the-single-env", MUST, needs=[needs.CLOSED])
class RowEqualsTheSingleEnv:
    """Given its seed and actions, each row returns what the single env of `--against` returns.

    A batched rewrite of an env is a second implementation. Relations between its own runs cannot
    show a mistake that it makes in every row alike.

    Example: The single env charges 0.1 for each step, and its batched rewrite charges 0.01 in every
    row.
    """

    @closed(Basis.SINGLE_ENV)
    def relation(lab: Lab) -> Divergence | None:
        if not lab.rig.settings.against:
            raise Unsupported("needs --against, the constructor of the single env")
        return single_env.disagreement(lab)

    @closed(Basis.EXACT, needs.FUNCTIONAL, edition=2)
    def row_equals_the_row_alone(lab: Lab) -> Divergence | None:
        """A JAX env is its own single env: one row, with neither `vmap` nor `jit`."""
        return functional.broken(lab, functional.Habit.IS_THE_SAME_ALONE)
