"""reset: rollouts."""

from __future__ import annotations

from functools import partial

from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, clause, driven
from vecspec.spec.probes.counters import Ending
from vecspec.spec.probes.teams import Leaves, solo
from vecspec.spec.teams.compare import cell, first_divergence
from vecspec.spec.teams.drills import (
    LOCKSTEP,
    NEEDS,
    PLAIN,
    cross_boundaries,
    examined,
    require_model,
    require_sound,
    roll_through,
    sound,
    taken,
)
from vecspec.spec.teams.witnesses import siblings, under_root_flag
from vecspec.spec.verdicts import Basis


@clause("reset/rollout-is-batch-by-time", MUST, needs=NEEDS)
class RolloutIsBatchByTime:
    """A rollout has the batch size `[*batch, time]`.

    Advantage estimators run along the last dimension. With time first they mix the rows, and when
    there are as many steps as rows nothing raises.

    Example: A rollout of 5 steps on 3 rows has the batch size `[5, 3]`.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        with examined(bench, (solo(),) * 3) as run:
            for length, stop in ((5, True), (2, False), (1, True), (1, False)):
                size, wanted = list(run.rollout(length, stop=stop).data.batch_size), [3, length]
                if len(size) != 2 or size[0] != 3:  # the length is the matter of other clauses
                    bench.fail(f"The rollout has the batch size {size} in place of {wanted}.")
        bench.required = True


@clause("reset/rollout-stops-at-first-done", MUST, needs=NEEDS)
class RolloutStopsAtFirstDone:
    """By default, a rollout ends with the first step on which a row is done, or at its full length.

    One step more holds a row that is past its end, and one step fewer loses the ending.

    Example: A row is done at step 3, and `rollout(10)` returns 2 steps, or 4.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        cut = solo(3, ending=Ending.TRUNCATED)
        nested = (
            [under_root_flag(3, (1,)), under_root_flag(5)],
            [siblings(), siblings(blue=(9, 3, 9))],
        )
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
class RolloutRunsThroughResets:
    """With `break_when_any_done=False`, a rollout runs its full length and restarts ended rows.

    Each step keeps its own results under `"next"`, the final observations among them.

    Example: A row is done at step 3, and `rollout(10, break_when_any_done=False)` goes on stepping
    its old episode.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        require_model(bench, LOCKSTEP, roll_through, (LOCKSTEP, cross_boundaries))
        pair = (solo(50),) * 2  # long enough to outgrow a chunk or a preallocated buffer
        require_model(bench, pair, partial(roll_through, length=130), (pair, cross_boundaries))


def _root(leaves: Leaves) -> Leaves:
    return {path: leaf for path, leaf in leaves.items() if path[0] != "next"}


@clause("reset/rollout-steps-are-chained", MUST, needs=NEEDS)
class RolloutStepsAreChained:
    """In a rollout, step t+1 starts from step t's `"next"`, or from a first observation if that
    was done.

    The learner pairs each action with the observation at the root of its step.

    Example: A row is done at step 3, and the root observation of step 4 is the final one.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        with sound(bench, PLAIN) as run:
            for stop in (False, True):
                rollout = run.rollout(7, stop=stop)
                steps, lines = run.steps_of(rollout), list(run.lines)
                run.judge(rollout)
                require_sound(run)
                for time, (expected, seen) in enumerate(zip(rollout.starts, steps, strict=True)):
                    lines.append(
                        (f"  time {time}", [f"{cell(_root(r))} -> {cell(r)}" for r in seen])
                    )
                    if found := first_divergence(expected, seen, "the rollout"):
                        bench.lines = lines.copy
                        bench.fail(f"At time {time}, {found.message}.", found.row)
        bench.required = True
