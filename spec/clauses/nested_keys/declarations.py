"""nested-keys: the spaces that a subject declares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from gymnasium.spaces import Box

from vecspec.spec.bench import Bench, Run
from vecspec.spec.blame import Channel
from vecspec.spec.clause import MUST, SHOULD, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.witnesses import LIVE, on_layouts
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect
from vecspec.spec.closed.single_run.audited import audit_of, audited_runs
from vecspec.spec.compare import batched_problem, outside
from vecspec.spec.probes.counters import Probe
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.probes.layouts import Layout, space_of
from vecspec.spec.program import Reset, counters, program, steps
from vecspec.spec.subject import DeclaredSpaces, HasSpaces
from vecspec.spec.verdicts import (
    Basis,
    Blocked,
    Divergence,
    NotExercised,
    SubjectRaised,
    Unsupported,
)

_LAYOUTS: tuple[tuple[Layout, Layout], ...] = (
    ("stamp", "control"),
    ("image", "discrete-start"),
    ({"z": "tight", "a": "discrete-start"}, {"move": "tight", "pick": "multi-discrete"}),
)


def declared_on(bench: Bench, probes: Sequence[Probe]) -> DeclaredSpaces:
    with bench.open(probes) as run:
        return _declared_by(bench, run)


def _declared_by(bench: Bench, run: Run) -> DeclaredSpaces:
    if bench.traits.tensordict or not isinstance(run.subject, HasSpaces):
        raise Unsupported("no Gymnasium spaces are declared")
    with bench.rig.calling("reading the spaces"):
        return run.subject.spaces()


def _within_positive_bounds(probe: Probe, row: int, journal_path: str) -> ProbeEnv:
    def bounded(layout: Layout) -> Layout:
        if isinstance(layout, dict):
            return {key: bounded(part) for key, part in layout.items()}
        return "positive" if layout == "stamp" else layout

    return ProbeEnv(replace(probe, observation=bounded(probe.observation)), row, journal_path)


def _require_inside(bench: Bench, run: Run, declared: DeclaredSpaces) -> None:
    judged = Channel.FINAL_OBSERVATION not in run.judge.divergences
    names = ["observation", *["final observation"] * judged]
    for number, record in enumerate(run.records, 1):
        if declared.observation is not None and None not in record.results:
            problem = outside(declared.observation, record.copied["observations"])
            bench.require_no(problem, f"At call {number}, the batch of observations")
        for row, seen in enumerate(record.results):
            for name in names if seen else ():
                if (value := getattr(seen, name.replace(" ", "_"))) is not None:
                    problem = outside(declared.single_observation, value)
                    bench.require_no(problem, f"At call {number}, the {name} of row {row}")


def _each_run(bench: Bench) -> Iterator[tuple[Run, DeclaredSpaces]]:
    """Finished runs on several layouts, each with the spaces that its instance declared."""
    for observation, action in _LAYOUTS:
        run = bench.run(on_layouts(observation, action))
        if run and run.finished:
            declared = declared_on(bench, run.probes)
            bench.lines = run.lines
            yield run, declared
    if not bench.required:
        raise Blocked


@clause("nested-keys/outputs-lie-in-declared-spaces", MUST)
class OutputsLieInDeclaredSpaces:
    """Observations, final ones included, lie in the spaces that the subject declares.

    Networks and buffers are built from the declaration.

    Example: A wrapper normalises images, and still declares a Box from 0 to 255 while it returns
    -1.3.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        for run, declared in _each_run(bench):
            if run.judge.divergences.keys() & {Channel.OBSERVATION, Channel.OBSERVATION_DTYPE}:
                continue  # wrong values are another clause's
            _require_inside(bench, run, declared)

    @driven(Basis.SINGLE_RUN, needs.CHANGED_OBSERVATIONS, edition=2)
    def bounds_follow_the_change(bench: Bench) -> None:
        """The plain probes' bounds are so wide that a changed observation stays within them."""
        plain = bench.run(program(counters(2, 5, 3), *steps(4)))
        if not (plain and plain.finished):
            raise Blocked
        try:
            with bench.open(plain.probes, _within_positive_bounds) as run:
                bench.play(run, *plain.program().calls)
                declared = _declared_by(bench, run)
        except SubjectRaised as raised:
            raise NotExercised(f"it takes no other bounds: {raised}") from None
        _require_inside(bench, run, declared)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def observations_lie_in_their_space(lab: Lab) -> Divergence | None:
        if lab.outline.spaces.single_observation is None:
            raise Unsupported("no observation space is declared")
        return audit_of(Aspect.SPACE, audited_runs(lab))


@clause("nested-keys/observations-come-stacked", SHOULD, needs=[needs.PROBES], edition=2)
class ObservationsComeStacked:
    """Where the declared space of the batch is a Box, the observations are one array.

    A list of rows has no shape and no dtype, and `torch.from_numpy` refuses it.

    Example: `observation_space` is a Box of the shape (3, 6), and `reset` returns three arrays.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        with bench.open(LIVE) as run:
            if not isinstance(_declared_by(bench, run).observation, Box):
                raise Unsupported("no Box is declared for the batch")
            for record in bench.play(run, Reset(seed=11), *steps(1)):
                rows = isinstance(record.copied["observations"], list | tuple)
                bench.require(not rows, f"`{record.call}` returned the observations row by row.")


def _pairs(spaces: DeclaredSpaces) -> dict[str, tuple[Any, Any]]:
    return {
        "observation": (spaces.single_observation, spaces.observation),
        "action": (spaces.single_action, spaces.action),
    }


@clause("nested-keys/batched-spaces-match-single-spaces", MUST)
class BatchedSpacesMatchSingleSpaces:
    """The single spaces are those of the sub-envs, and each batched space is one of them per row.

    Random actions are drawn from the batched space, and policies are sized by the single one.

    Example: The single action space is `Discrete(3, start=1)`, and the batched one draws from 0 to
    2.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        for run, declared in _each_run(bench):
            bench.lines = list
            for name, (single, batched) in _pairs(declared).items():
                if not (bench.traits.wrapper or bench.traits.changes_values):
                    own = space_of(getattr(run.probes[0], name))
                    message = f"The single {name} space is {single}; the rows have {own}."
                    bench.require(single == own, message)
                elif batched is None:
                    raise Unsupported(
                        "a wrapper may change the spaces, and no batched one is declared"
                    )
                if batched is not None:
                    problem = batched_problem(single, batched, len(run.probes))
                    bench.require_no(problem, f"The batched {name} space")

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def batched_spaces_are_rows_of_single_ones(lab: Lab) -> Divergence | None:
        pairs = _pairs(lab.outline.spaces)
        if all(batched is None for _, batched in pairs.values()):
            raise NotExercised("it declares no batched spaces")
        for name, (single, batched) in pairs.items():
            if batched is not None and (problem := batched_problem(single, batched, len(lab.rows))):
                return Divergence(f"The batched {name} space: {problem}.")
        return None
