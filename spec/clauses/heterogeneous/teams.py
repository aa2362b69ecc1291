"""heterogeneous: unlike teams, and `batch_locked`."""

from __future__ import annotations

from functools import partial
from typing import Any

from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.probes.counters import Ending
from vecspec.spec.probes.teams import Group, Team, solo
from vecspec.spec.subject import HasStatelessEnv, Transforms
from vecspec.spec.teams.drills import (
    LOCKSTEP,
    NEEDS,
    PLAIN,
    cross_boundaries,
    examined,
    require_model,
    roll_through,
    sound,
    taken,
    use_every_call,
)
from vecspec.spec.values import difference, snapshot
from vecspec.spec.verdicts import Basis, SubjectRaised, Unsupported

_WIDTH = 2


@clause("heterogeneous/unlike-groups-are-kept-exactly", MUST, needs=NEEDS)
class UnlikeGroupsAreKeptExactly:
    """Rows that differ in their groups, agents or shapes keep them through every call and both
    kinds of rollout, or are refused at construction.

    A dense stack of such rows pads the smaller ones with agents that do not exist, or drops the
    keys that the rows do not share.

    Example: The rows have 2 and 3 agents, and the batch gives the first a third agent of zeros.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        def team(length: int, agents: int, *more: Group) -> Team:
            return Team(
                (
                    Group(lengths=(length,), earns=True),
                    Group(("agents",), (agents,), acts=True),
                    *more,
                )
            )

        scouts = Group(("scouts",), (2,), padding=2)
        witnesses = [solo(2), solo(3, padding=2)], [team(2, 2), team(3, 3, scouts)]
        for teams in taken(bench, *witnesses):
            try:
                require_model(bench, teams, use_every_call, (PLAIN, use_every_call))
            except SubjectRaised as raised:
                if not raised.in_construction:
                    raise
                bench.required = True


def _lock(bench: Bench, env: Any) -> Any:
    if not hasattr(env, "batch_locked"):
        raise Unsupported("needs `batch_locked`")
    with bench.rig.calling("reading batch_locked"):
        return env.batch_locked


@clause("heterogeneous/batch-lock-is-read-only", SHOULD, needs=[needs.TENSORDICT])
class BatchLockIsReadOnly:
    """Assigning to `batch_locked` raises.

    It reports what the env is. Clearing it cannot make the rows take another batch size, and only
    turns off the check.

    Example: `env.batch_locked = False` is accepted.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        with sound(bench, PLAIN) as run:
            wanted = not _lock(bench, run.env)
            error = bench.rig.attempt(
                "assignment", lambda: setattr(run.env, "batch_locked", wanted)
            )
            bench.require(error, f"`env.batch_locked = {wanted}` was accepted.")


@clause("heterogeneous/stateful-batch-is-locked", MUST, needs=[needs.TENSORDICT])
class StatefulBatchIsLocked:
    """A batch of stateful rows says that it is locked, and refuses a step of another batch size.

    A planner that reads `batch_locked` as false steps many candidate states at once, and the rows
    answer from their own state.

    Example: A batch of 3 simulators is given 10 candidate states, and answers without an error.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        with examined(bench, PLAIN) as run:
            bench.require(_lock(bench, run.env), "The rows have state, and batch_locked is false.")
            run.reset()
            for size in ([3, 1], [1], [2, 3], []):
                row = run.acted()[0]
                label = f"step with the batch size {size}"
                refused = run.attempt(
                    label, partial(run.env.step, row.expand(*size).clone() if size else row)
                )
                bench.require(refused, f"A {label} was accepted by an env of batch size [3].")


def _dynamics(observation: Any, action: Any) -> tuple[Any, Any]:
    return observation * 2 + action, action.sum(-1, keepdim=True)


def _stateless(bench: Bench, subject: object) -> Any:
    if not isinstance(subject, HasStatelessEnv):
        raise Unsupported("needs a library with a stateless env")
    with bench.rig.calling("construction of a stateless env"):
        return subject.stateless(_dynamics, _WIDTH)


@clause("heterogeneous/stateless-env-takes-any-batch-size", MUST, needs=[needs.TENSORDICT])
class StatelessEnvTakesAnyBatchSize:
    """A stateless or model-based env says that it is not locked, and steps any batch size.

    Planning and imagination step hundreds of candidate states through one model.

    Example: A learned model of the dynamics is given 100 candidate states, and refuses their batch
    size.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        import torch
        from tensordict import TensorDict

        with sound(bench, PLAIN) as run:
            subject = run.subject
        env = _stateless(bench, subject)
        bench.require(not _lock(bench, env), "The env has no state, and batch_locked is true.")
        for size in ((4,), (), (2, 3), (1,)):
            with bench.rig.calling(f"reset with the batch size {list(size)}"):
                state = env.reset(TensorDict(batch_size=size))
            values = torch.arange(torch.Size(size).numel() * _WIDTH).reshape(*size, _WIDTH) / 64
            given = {"observation": values + 1, "action": values}
            expected = snapshot(_dynamics(*given.values()))
            with bench.rig.calling(label := f"step with the batch size {list(size)}"):
                transition = env.step(state.update(given))
            seen = snapshot(
                [transition.get(("next", key), None) for key in ("observation", "reward")]
            )
            bench.require_no(difference(expected, seen), f"The observation and reward of a {label}")


@clause("heterogeneous/transform-inherits-the-batch-lock", MUST, needs=[needs.TENSORDICT])
class TransformInheritsTheBatchLock:
    """A transformed env is batch-locked exactly if its base is.

    Nearly every env is used through transforms, so theirs is the answer that callers get.

    Example: A stateless env is not locked. With a transform that scales its rewards, it says that
    it is.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        with examined(bench, PLAIN) as run:
            if not isinstance(subject := run.subject, Transforms):
                raise Unsupported("needs a library with transforms")
            bases = [
                run.env,
                *[_stateless(bench, s) for s in [subject] if isinstance(s, HasStatelessEnv)],
            ]
            kept = []  # some libraries close the base along with a transformed env that is dropped
            for base in bases:
                with bench.rig.calling("construction of a transformed env"):
                    kept.append(subject.transformed(base))
                own, inherited = _lock(bench, base), _lock(bench, kept[-1])
                message = (
                    f"The base has batch_locked={own}, and the transformed env has {inherited}."
                )
                bench.require(inherited == own, message)


@clause("heterogeneous/rollout-keeps-each-schedule", MUST, needs=NEEDS)
class RolloutKeepsEachSchedule:
    """In a rollout, each row ends and restarts on its own schedule.

    With step limits of 2 and 3, one row is truncated on every second step and the other on every
    third. A rollout that restarts them together never shows a longer episode to its end.

    Example: Two rows have limits of 2 and 3 steps, and in a rollout both restart after step 2.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        teams = [solo(limit, ending=Ending.TRUNCATED) for limit in (2, 3, 50)]
        require_model(
            bench, teams, roll_through, (LOCKSTEP, roll_through), (teams, cross_boundaries)
        )
