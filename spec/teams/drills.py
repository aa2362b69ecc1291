"""How a clause puts a TensorDict subject through its calls on teams, and where the blame goes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

from vecspec.spec.bench import Bench, TeamRun
from vecspec.spec.clauses import needs
from vecspec.spec.probes.teams import Path, Team, solo
from vecspec.spec.traits import Rows
from vecspec.spec.verdicts import Blocked, Divergence, SubjectRaised, Unsupported

Teams: TypeAlias = Sequence[Team]
Drill: TypeAlias = Callable[[TeamRun], object]

NEEDS = (needs.TENSORDICT, needs.SAME_OBSERVATIONS, needs.SAME_REWARDS, needs.SAME_ACTIONS)
PLAIN: Teams = (solo(2), solo(3), solo())
LOCKSTEP: Teams = (solo(3),) * 3
_LAST = "At the last call"
MIDDLE_ROW: dict[Path, Any] = {(): [False, True, False]}


def takes_as_gymnasium(bench: Bench, teams: Teams) -> bool:
    return bench.traits.rows is not Rows.TENSORDICT and all(team.is_flat for team in teams)


def taken(bench: Bench, *witnesses: Teams) -> list[Teams]:
    """The witnesses that the subject can be given. With none, the first is refused when opened."""
    if bench.traits.rows is not Rows.GYMNASIUM:
        return list(witnesses)
    return [teams for teams in witnesses if takes_as_gymnasium(bench, teams)] or [witnesses[0]]


def opened(bench: Bench, teams: Teams, **keywords: Any) -> AbstractContextManager[TeamRun]:
    as_gymnasium = takes_as_gymnasium(bench, teams)
    if bench.traits.rows is Rows.GYMNASIUM and not as_gymnasium:
        raise Unsupported("needs TensorDict sub-envs, which `make(td_env_fns)` asks for")
    return bench.open_teams(teams, as_gymnasium, **keywords)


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


def roll_through(run: TeamRun, length: int = 8) -> None:
    run.judge(run.rollout(length, stop=False))


def require_model(
    bench: Bench, teams: Teams, drill: Drill, *controls: tuple[Teams, Drill], note: str = _LAST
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
    if (found := run.divergence) is not None:
        require_controls(bench, controls)
        bench.lines = lambda: run.lines[: found.tick + 1]
    require_none(bench, found, note)


def require_none(bench: Bench, found: Divergence | None, when: str = _LAST) -> None:
    """Fail the clause if a comparison of leaves found a divergence."""
    if found:
        bench.fail(f"{when}, {found.message}.", found.row)
    bench.required = True


def require_controls(bench: Bench, controls: Sequence[tuple[Teams, Drill]], **given: Any) -> None:
    lines = bench.lines
    try:
        for teams, drill in controls:
            with sound(bench, teams, **given) as run:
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
        raise Blocked(f"an ordinary call failed first: {raised}") from None
    require_sound(run)


def require_sound(run: TeamRun) -> None:
    if run.divergence is not None:
        raise Blocked(f"another fault got in the way: {run.divergence.message}")
