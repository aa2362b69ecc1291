"""Steps an env in two halves, so that the policy acts on one while the other steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import trees
from vecspec.reference.batched.env import BatchedEnv
from vecspec.reference.batched.flights import ENV_ID, with_ids
from vecspec.reference.batched.keys import KeyTree
from vecspec.reference.batched.rollout import Policy
from vecspec.reference.gym_vector_env import GymVectorEnv

_IDS: KeyTree = {ENV_ID: None}


class SendingEnv(Protocol):
    """`step_and_maybe_reset` in two calls, for some of the rows."""

    def send(self, tensordict: TensorDictBase, env_id: list[int], /) -> None: ...

    def recv(self, *, env_id: list[int]) -> tuple[TensorDictBase, TensorDictBase]: ...


def require_sending_env(env: object) -> None:
    # By class, since a wrapper may forward `send` to the env inside it, past its own work.
    if not isinstance(env, BatchedEnv | GymVectorEnv):
        raise TypeError(
            "overlap=True steps some rows without the others, which needs an unwrapped BatchedEnv "
            f"or GymVectorEnv, not a {type(env).__name__}. Wrap the rows in place of the batch."
        )


@dataclass
class _Half:
    rows: list[int]
    state: TensorDictBase
    in_flight: bool = False
    received: TensorDictBase | None = None
    """The transition that led to `state`, until the other half has made the same step."""


class Halves:
    """The state of a batch whose first half may be a step ahead of its second.

    The halves are the even and the odd rows, so that each is spread over all workers. They are
    fixed, and not the rows that happen to be ready, so that a seeded run repeats.
    """

    def __init__(self, env: SendingEnv, state: TensorDictBase) -> None:
        every = list(range(len(state)))
        halves = [rows for rows in (every[::2], every[1::2]) if rows]
        self._env = env
        self._halves = [_Half(rows, trees.taken(state, rows)) for rows in halves]
        self.can_go_on = False
        """After an exception from `step`: it was the policy's, and no step is lost."""

    def step(
        self, act: Policy, may_run_ahead: Callable[[], bool]
    ) -> tuple[TensorDictBase, TensorDictBase | Self]:
        """A private copy of the transition, and the next state: `self` if a half ran ahead."""
        self.can_go_on = False
        first, last = self._halves[0], self._halves[-1]
        for half in self._halves:
            if half.received is None and not half.in_flight:
                self._send(half, act)
        if first.received is None:
            self._receive(first)
            if first is not last and may_run_ahead():
                self._send(first, act)
        if last.received is None:
            self._receive(last)
        transition = _whole([half.received for half in self._halves])
        first.received = last.received = None
        return transition, self if first.in_flight else _whole([it.state for it in self._halves])

    def _send(self, half: _Half, act: Policy) -> None:
        try:
            acted = act(with_ids(half.state, half.rows))
        except BaseException:
            # The caller may now use the env, and save it, so nothing stays in flight.
            for other in self._halves:
                if other.in_flight:
                    self._receive(other)
            self.can_go_on = True
            raise
        # The policy may reuse its own tensors, and is called again before this step is over.
        given = _storages(half.state)
        self._env.send(_copied(acted, lambda storage: storage not in given), half.rows)
        half.in_flight = True

    def _receive(self, half: _Half) -> None:
        transition, state = self._env.recv(env_id=half.rows)
        half.state, half.in_flight = trees.without(state, _IDS), False
        # The policy may work in place on what the state shares with the transition.
        half.received = _copied(transition, _storages(half.state).__contains__)


def _whole(halves: list[Any]) -> TensorDictBase:
    return trees.joined(halves, alternate=True)


def _storages(data: TensorDictBase) -> set[int]:
    tensors = (leaf for _, leaf in trees.leaves(data) if isinstance(leaf, Tensor))
    return {tensor.untyped_storage().data_ptr() for tensor in tensors}


def _copied(data: TensorDictBase, unsafe: Callable[[int], bool]) -> TensorDictBase:
    """`data` without its ids. Of its tensors only some are copied, since images are costly."""

    def copy(leaf: Any) -> Any:
        safe = isinstance(leaf, Tensor) and not unsafe(leaf.untyped_storage().data_ptr())
        return leaf if safe else leaf.clone()

    return trees.mapped(trees.without(data, _IDS), copy, data.device)
