"""Rollouts, under each contract that they bear on."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from vecspec.spec import needs
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, clause
from vecspec.spec.finding import NotExercised, Unsupported
from vecspec.spec.probe import Ending
from vecspec.spec.tensordict.comparing import cell, first_fault
from vecspec.spec.tensordict.drills import (
    NEEDS,
    PLAIN,
    cross_boundaries,
    examined,
    require_model,
    require_sound,
    sound,
    taken,
)
from vecspec.spec.tensordict.parts import SEEDED
from vecspec.spec.tensordict.team import Leaves, solo
from vecspec.spec.tensordict.witnesses import siblings, under_root_flag

if TYPE_CHECKING:
    from vecspec.spec.tensordict.team_run import TeamRun

LOCKSTEP = (solo(3),) * 3


def _roll_through(run: TeamRun, length: int = 8) -> None:
    run.judge(run.rollout(length, stop=False))


@clause("reset/rollout-is-batch-by-time", MUST, needs=NEEDS)
def rollout_is_batch_by_time(bench: Bench) -> None:
    """A rollout has the batch size `[*batch, time]`.

    Advantage estimators run along the last dimension. With time first they mix the rows, and when
    there are as many steps as rows nothing raises.
    """
    with examined(bench, (solo(),) * 3) as run:
        for length, stop in ((5, True), (2, False), (1, True), (1, False)):
            size, wanted = list(run.rollout(length, stop=stop).data.batch_size), [3, length]
            if len(size) != 2 or size[0] != 3:  # the length is the matter of other clauses
                bench.fail(f"The rollout has the batch size {size} in place of {wanted}.")
    bench.required = True


@clause("reset/rollout-stops-at-first-done", MUST, needs=NEEDS)
def rollout_stops_at_first_done(bench: Bench) -> None:
    """By default, a rollout ends with the first step on which a row is done, or at its full length.

    One step more holds a row that is past its end, and one step fewer loses the ending.
    """
    cut = solo(3, ending=Ending.TRUNCATED)
    nested = [under_root_flag(3, (1,)), under_root_flag(5)], [siblings(), siblings(blue=(9, 3, 9))]
    for teams in taken(bench, [solo(5), solo(), solo(3)], [solo(), cut], *nested):
        with examined(bench, teams) as run:
            for length in (6, 2):
                rollout = run.rollout(length, stop=True)
                seen, wanted = len(run.steps_of(rollout)), len(rollout.outcomes)
                if seen != wanted:
                    cross_boundaries(run)
                    require_sound(run)
                    del run.lines[-8:]
                told = f"A row is first done on step 3, and a rollout of at most {length} steps"
                bench.require(seen == wanted, f"{told} has {seen}.")


@clause("reset/rollout-runs-through-resets", MUST, needs=NEEDS)
def rollout_runs_through_resets(bench: Bench) -> None:
    """With `break_when_any_done=False`, a rollout runs its full length and restarts ended rows.

    Each step keeps its own results under `"next"`, the final observations among them.
    """
    require_model(bench, LOCKSTEP, _roll_through, (LOCKSTEP, cross_boundaries))
    if not bench.traits.slow_start:  # long enough to outgrow a chunk or a preallocated buffer
        pair = (solo(50),) * 2
        require_model(bench, pair, partial(_roll_through, length=130), (pair, cross_boundaries))


@clause("reset/rollout-steps-are-chained", MUST, needs=NEEDS)
def rollout_steps_are_chained(bench: Bench) -> None:
    """In a rollout, step t+1 starts from step t's `"next"`, or from a first observation if that
    was done.

    The learner pairs each action with the observation at the root of its step.
    """
    with sound(bench, PLAIN) as run:
        for stop in (False, True):
            rollout = run.rollout(7, stop=stop)
            steps, lines = run.steps_of(rollout), list(run.lines)
            run.judge(rollout)
            require_sound(run)
            for time, (expected, seen) in enumerate(zip(rollout.starts, steps, strict=True)):
                lines.append((f"  time {time}", [f"{cell(_root(r))} -> {cell(r)}" for r in seen]))
                if fault := first_fault(expected, seen, "the rollout"):
                    bench.lines = lines.copy
                    bench.fail(f"At time {time}, {fault.message}.", fault.row)
    bench.required = True


def _root(leaves: Leaves) -> Leaves:
    return {path: leaf for path, leaf in leaves.items() if path[0] != "next"}


@clause("heterogeneous/rollout-keeps-each-schedule", MUST, needs=NEEDS)
def rollout_keeps_each_schedule(bench: Bench) -> None:
    """In a rollout, each row ends and restarts on its own schedule.

    With step limits of 2 and 3, one row is truncated on every second step and the other on every
    third. A rollout that restarts them together never shows a longer episode to its end.
    """
    teams = [solo(limit, ending=Ending.TRUNCATED) for limit in (2, 3, 50)]
    require_model(bench, teams, _roll_through, (LOCKSTEP, _roll_through), (teams, cross_boundaries))


@clause("ownership/rollouts-stay-put", MUST, needs=[*NEEDS, needs.OWNED_RESULTS])
def rollouts_stay_put(bench: Bench) -> None:
    """A later rollout does not change one that was returned before.

    If both are written into one buffer, a list of rollouts holds the last one many times.
    """
    from vecspec.spec.tensordict.leaves import by_row

    with sound(bench, PLAIN) as run:
        for stop in (False, True):
            kept = run.rollout(4, stop=stop).data
            before = by_row(kept)
            run.rollout(4, stop=stop)
            if fault := first_fault(before, by_row(kept), "the rollout before it"):
                bench.fail(f"After the last call, {fault.message}.", fault.row)
    bench.required = True


@clause("seeding/rollout-continues-the-stream", MUST, needs=[*NEEDS, needs.SEEDS])
def rollout_continues_the_stream(bench: Bench) -> None:
    """A rollout does not seed the rows again.

    With a remembered seed, every rollout of a training run begins with the same episodes.
    """

    def seeded_rows(run: TeamRun) -> list[int]:
        return sorted({entry.state.row for entry in run.journal.read() if entry.event == SEEDED})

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
            raise NotExercised("another fault got in the way: its resets seed the rows again")
        for stop in (False, True):
            run.rollout(4, stop=stop)
            rows = seeded_rows(run)
            bench.require(not rows, f"The rollout seeded the rows {rows} again.")
