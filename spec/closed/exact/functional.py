"""A JAX env's functions, called again for one row with the arguments that the batch gave them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum, auto
from typing import Any

from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.dialect.repeating import tolerance
from vecspec.spec.closed.differences import differences
from vecspec.spec.closed.lab import Lab, Session, shared
from vecspec.spec.program import Reset
from vecspec.spec.subject import Functional, Recomputed
from vecspec.spec.values import difference, snapshot
from vecspec.spec.verdicts import Blocked, Divergence, NotExercised, SubjectRaised

_FIRST_CALLS = 8
"""Python's own state, such as a counter, shows in a run of calls. The rest shows at an ending."""


class Habit(StrEnum):
    REPEATS = auto()
    SPARES_ITS_STATE = auto()
    IS_THE_SAME_ALONE = auto()


def _places(lab: Lab) -> list[tuple[int, int]]:
    """The calls to make again, each with a row: the first few, and those around some endings."""
    run = runs.main(lab)
    places = {(tick, tick % len(run.rows)) for tick in range(_FIRST_CALLS)}
    for ending in {e.kind: e for e in reversed(run.endings(lab.traits.autoreset))}.values():
        places |= {(ending.tick, ending.row), (ending.tick + 1, ending.row)}
    return sorted(place for place in places if place[0] < len(run.frames))


@shared
def _findings(lab: Lab) -> dict[Habit, Divergence]:
    places, script = _places(lab), runs.main(lab).script
    # Without `vmap` and `jit`, operations are fused and summed in another order.
    allowed = max(lab.tolerance, 10 * limits.ROUNDING)

    def work(session: Session) -> dict[Habit, Divergence] | str:
        found: dict[Habit, Divergence] = {}
        run = session.recording
        for tick, call in enumerate(script[: places[-1][0] + 1]):
            frame = session.do(replace(call, tended=False) if isinstance(call, Act) else call)
            for row in (row for at, row in places if at == tick):
                try:
                    again = _recompute(lab, session, row)
                except SubjectRaised as raised:
                    return str(raised)
                for habit, problem in _problems(again, allowed).items():
                    if problem:
                        found.setdefault(habit, run.divergence(len(run.frames) - 1, row, problem))
            if frame.ended and lab.tends:
                session.do(Reset(rows=frame.ended))
        return found

    found, run = lab.using(work)
    lab.complete(run)
    if not isinstance(found, dict):
        raise NotExercised(f"a row cannot be computed alone: {found}")
    return found


def _recompute(lab: Lab, session: Session, row: int) -> Recomputed:
    assert isinstance(session.subject, Functional)
    with lab.rig.calling(f"the same call for row {row} alone"):
        return session.subject.recompute(row)


def _problems(again: Recomputed, allowed: float) -> dict[Habit, str | None]:
    def compared(
        context: str, old: Mapping[str, Any], new: Mapping[str, Any], by: float
    ) -> str | None:
        problem = difference(snapshot(old), snapshot(new), tolerance=by)
        return problem and f"{context}: {problem}"

    return {
        Habit.REPEATS: compared(
            "the same arguments gave another result the second time", again.first, again.second, 0
        ),
        Habit.SPARES_ITS_STATE: compared(
            "the call changed the state that it was given", again.given, again.left, 0
        ),
        Habit.IS_THE_SAME_ALONE: compared(
            "the row under vmap and jit is not the row alone", again.alone, again.batched, allowed
        ),
    }


def second_build(lab: Lab) -> Divergence | None:
    """Other runs share what has been compiled, and with it whatever `jit` took for a constant."""
    main, script, allowed = runs.main(lab), runs.opening(lab), tolerance(lab)

    def drive(session: Session) -> None:
        with lab.another() as second:
            lab.perform(second, script)
        session.recording.frames += second.recording.frames

    run = lab.complete(lab.record("second build", drive))
    for diff in differences(main, run, allowed)[:1]:
        message = f"two builds got the same keys and actions, and {diff}"
        return run.divergence(diff.tick, diff.row, f"{message}. It draws from more than its keys")
    return None


def broken(lab: Lab, habit: Habit) -> Divergence | None:
    found = _findings(lab)
    if habit is Habit.IS_THE_SAME_ALONE and Habit.REPEATS in found:
        raise Blocked
    return found.get(habit)
