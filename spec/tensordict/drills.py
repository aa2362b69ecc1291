"""How a clause puts a TensorDict subject through its calls on teams, and where the blame goes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from vecspec.spec import needs
from vecspec.spec.bench import Bench
from vecspec.spec.finding import NotExercised, SubjectRaised, Unsupported
from vecspec.spec.tensordict.team import Path, Team, solo
from vecspec.spec.traits import Rows

if TYPE_CHECKING:
    from vecspec.spec.tensordict.team_run import TeamRun

Teams: TypeAlias = Sequence[Team]
Drill: TypeAlias = "Callable[[TeamRun], object]"

NEEDS = (needs.TENSORDICT, needs.SAME_OBSERVATIONS, needs.SAME_REWARDS, needs.SAME_ACTIONS)
PLAIN: Teams = (solo(2), solo(3), solo())
MIDDLE_ROW: dict[Path, Any] = {(): [False, True, False]}


def takes_as_gymnasium(bench: Bench, teams: Teams) -> bool:
    return bench.traits.rows is not Rows.TENSORDICT and all(team.is_flat for team in teams)


def taken(bench: Bench, *witnesses: Teams) -> list[Teams]:
    """The witnesses that the subject can be given.

    One that takes both kinds of row gets TensorDict ones only if it must, and then one witness.
    """
    if bench.traits.rows is Rows.TENSORDICT:
        return list(witnesses)
    found = [teams for teams in witnesses if takes_as_gymnasium(bench, teams)]
    if bench.traits.rows is Rows.BOTH:
        return found or [witnesses[0]]
    if not found:
        raise Unsupported("needs TensorDict sub-envs, which `make(td_env_fns)` asks for")
    return found


@contextmanager
def opened(bench: Bench, teams: Teams, **keywords: Any) -> Iterator[TeamRun]:
    """An instance on these teams. `keywords` go to the target's function."""
    from vecspec.spec.tensordict.team_run import TeamRun

    if bench.width(len(teams)) != len(teams):
        raise NotExercised(f"the subject does not take {len(teams)} rows")
    run = TeamRun(bench.rig, teams)
    bench.lines = lambda: run.lines
    try:
        run.start(takes_as_gymnasium(bench, teams), **keywords)
        yield run
    finally:
        run.discard()


def cross_boundaries(run: TeamRun) -> None:
    run.reset()
    for _ in range(7):
        run.step_and_maybe_reset()


def reset_middle_row(run: TeamRun) -> None:
    run.reset()
    run.step()
    run.reset(MIDDLE_ROW)
    run.step()


def use_every_call(run: TeamRun) -> None:
    run.reset()
    run.step()
    run.reset()
    for _ in range(5):
        run.step_and_maybe_reset()
    if hasattr(run.env, "rollout"):
        run.judge(run.rollout(4, stop=False))
        run.judge(run.rollout(4, stop=True))


def require_model(
    bench: Bench, teams: Teams, drill: Drill, *controls: tuple[Teams, Drill], note: str = ""
) -> None:
    """Fail unless the subject follows the model through the drill.

    A control is the same without what the clause is about. If one fails too, the fault is another
    clause's.
    """
    try:
        with opened(bench, teams) as run:
            drill(run)
    except SubjectRaised:
        require_controls(bench, controls)
        raise
    if (fault := run.fault) is not None:
        require_controls(bench, controls)
        bench.lines = lambda: run.lines[: fault.lines]
        bench.fail(f"{note or 'At the last call'}, {fault.message}.", fault.row)
    bench.required = True


def require_controls(bench: Bench, controls: Sequence[tuple[Teams, Drill]]) -> None:
    lines = bench.lines
    try:
        for teams, drill in controls:
            with sound(bench, teams) as run:
                drill(run)
    finally:
        bench.lines = lines


@contextmanager
def examined(bench: Bench, teams: Teams) -> Iterator[TeamRun]:
    """An instance whose errors are this clause's, unless ordinary calls fail as well."""
    try:
        with opened(bench, teams) as run:
            yield run
    except SubjectRaised:
        require_controls(bench, [(PLAIN, cross_boundaries)])
        raise


@contextmanager
def sound(bench: Bench, teams: Teams, **keywords: Any) -> Iterator[TeamRun]:
    """An instance whose errors and wrong values are other clauses' faults."""
    try:
        with opened(bench, teams, **keywords) as run:
            yield run
    except SubjectRaised as raised:
        raise NotExercised(f"an ordinary call failed first: {raised}") from None
    require_sound(run)


def require_sound(run: TeamRun) -> None:
    if run.fault is not None:
        raise NotExercised(f"another fault got in the way: {run.fault.message}")
