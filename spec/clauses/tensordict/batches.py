"""heterogeneous and lifecycle: unlike teams, `batch_locked` and state dicts."""

from __future__ import annotations

import copy
import pickle
from typing import Any

from vecspec.spec import needs
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.finding import NotExercised, SubjectRaised, Unsupported
from vecspec.spec.tensordict.drills import (
    NEEDS,
    PLAIN,
    examined,
    require_controls,
    require_model,
    require_sound,
    reset_middle_row,
    sound,
    taken,
    takes_as_gymnasium,
    use_every_call,
)
from vecspec.spec.tensordict.parts import SAVED_CLOCKS
from vecspec.spec.tensordict.protocols import HasStatelessEnv, Transforms
from vecspec.spec.tensordict.team import Group, Team, solo
from vecspec.spec.trees import difference, snapshot

_WIDTH = 2


@clause("heterogeneous/unlike-groups-are-kept-exactly", MUST, needs=NEEDS)
def unlike_groups_are_kept_exactly(bench: Bench) -> None:
    """Rows that differ in their groups, agents or shapes keep them through every call and both
    kinds of rollout, or are refused at construction.

    A dense stack of such rows pads the smaller ones with agents that do not exist, or drops the
    keys that the rows do not share.
    """

    def team(length: int, agents: int, *more: Group) -> Team:
        return Team(
            (Group(lengths=(length,), earns=True), Group(("agents",), (agents,), acts=True), *more)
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
def batch_lock_is_read_only(bench: Bench) -> None:
    """Assigning to `batch_locked` raises.

    It reports what the env is. Clearing it cannot make the rows take another batch size, and only
    turns off the check.
    """
    with sound(bench, PLAIN) as run:
        wanted = not _lock(bench, run.env)
        error = bench.rig.attempt("assignment", lambda: setattr(run.env, "batch_locked", wanted))
        bench.require(error, f"`env.batch_locked = {wanted}` was accepted.")


@clause("heterogeneous/stateful-batch-is-locked", MUST, needs=[needs.TENSORDICT])
def stateful_batch_is_locked(bench: Bench) -> None:
    """A batch of stateful rows says that it is locked, and refuses a step of another batch size.

    A planner that reads `batch_locked` as false steps many candidate states at once, and the rows
    answer from their own state.
    """
    with examined(bench, PLAIN) as run:
        bench.require(_lock(bench, run.env), "The rows have state, and batch_locked is false.")
        run.reset()
        for size in ([3, 1], [1], [2, 3], []):
            row = run.acted()[0]
            label = f"step with the batch size {size}"
            refused = run.attempt(label, run.env.step, row.expand(*size).clone() if size else row)
            bench.require(refused, f"A {label} was accepted by an env of batch size [3].")


def _dynamics(observation: Any, action: Any) -> tuple[Any, Any]:
    return observation * 2 + action, action.sum(-1, keepdim=True)


def _stateless(bench: Bench, subject: object) -> Any:
    if not isinstance(subject, HasStatelessEnv):
        raise Unsupported("needs a library with a stateless env")
    with bench.rig.calling("construction of a stateless env"):
        return subject.stateless(_dynamics, _WIDTH)


@clause("heterogeneous/stateless-env-takes-any-batch-size", MUST, needs=[needs.TENSORDICT])
def stateless_env_takes_any_batch_size(bench: Bench) -> None:
    """A stateless or model-based env says that it is not locked, and steps any batch size.

    Planning and imagination step hundreds of candidate states through one model.
    """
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
        seen = snapshot([transition.get(("next", key), None) for key in ("observation", "reward")])
        bench.require_no(difference(expected, seen), f"The observation and reward of a {label}")


@clause("heterogeneous/transform-inherits-the-batch-lock", MUST, needs=[needs.TENSORDICT])
def transform_inherits_the_batch_lock(bench: Bench) -> None:
    """A transformed env is batch-locked exactly if its base is.

    Nearly every env is used through transforms, so theirs is the answer that callers get.
    """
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
            message = f"The base has batch_locked={own}, and the transformed env has {inherited}."
            bench.require(inherited == own, message)


@clause("lifecycle/state-dict-round-trips", MUST, needs=NEEDS)
def state_dict_round_trips(bench: Bench) -> None:
    """After `load_state_dict`, every row goes on from where it was at `state_dict`.

    A run that is resumed from a checkpoint otherwise pairs stored observations with rows that are
    somewhere else.
    """
    width = 3 if bench.traits.slow_start else 11  # row 10 sorts before row 2
    teams = [solo((2, 5, 3)[row % 3]) for row in range(width)]
    with examined(bench, teams) as run:
        if not all(hasattr(run.env, name) for name in ("state_dict", "load_state_dict")):
            raise Unsupported("needs state_dict and load_state_dict")
        run.reset()
        for _ in range(3):
            run.step_and_maybe_reset()
        with run.calling("state_dict"):
            saved = run.env.state_dict()
        if takes_as_gymnasium(bench, teams) and not _holds_the_rows(saved):
            raise Unsupported("the state of Gymnasium sub-envs is not part of its state dict")
        model, state = copy.deepcopy(run.model), run.state.clone()
        for masked in (False, True):  # a state dict is not used up by being loaded
            run.step_and_maybe_reset()
            run.step_and_maybe_reset()
            if not bench.required:
                require_sound(run)
            with run.calling("load_state_dict"):
                run.env.load_state_dict(saved)
            run.model, run.state = copy.deepcopy(model), state
            if masked and bench.traits.partial_reset and _masks_work(bench):
                run.reset({(): [row == 0 for row in range(width)]})
            run.step_and_maybe_reset()
            fault = run.fault
            bench.require(
                not fault, fault and f"After loading, {fault.message}.", fault and fault.row
            )


def _masks_work(bench: Bench) -> bool:
    try:
        require_controls(bench, [(PLAIN, reset_middle_row)])
    except NotExercised:
        return False
    return True


def _holds_the_rows(saved: Any) -> bool:
    try:
        return SAVED_CLOCKS.encode() in pickle.dumps(saved)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise NotExercised(f"its state dict cannot be read: {error}") from None
