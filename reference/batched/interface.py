"""What the batched, the transformed and the model-based env have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import torch
from tensordict import TensorDict, TensorDictBase

from vecspec.reference.batched import masks, rollout, trees
from vecspec.reference.batched.keys import (
    RESET,
    Key,
    KeyTree,
    Path,
    as_path,
    covers,
    key_tree,
    listed,
)
from vecspec.reference.batched.rollout import Policy
from vecspec.reference.batched.streams import usable_device

Seed = int | Sequence[int | None] | None


class TensorDictEnv(ABC):
    """An env that takes and returns TensorDicts, and never changes the one it is given."""

    def __init__(self) -> None:
        self._carried: set[Path] = set()
        self._carried_tree: KeyTree = {}

    @property
    @abstractmethod
    def batch_size(self) -> torch.Size:
        """The leading dimensions of every TensorDict that goes in or comes out."""

    @property
    @abstractmethod
    def device(self) -> torch.device:
        """Where every leaf of every result is."""

    @property
    @abstractmethod
    def batch_locked(self) -> bool:
        """Whether the env refuses every batch size but its own."""

    @property
    @abstractmethod
    def observation_keys(self) -> list[Key]:
        """What a step returns beside rewards and flags."""

    @property
    @abstractmethod
    def state_keys(self) -> list[Key]:
        """What a step reads beside the action."""

    @property
    @abstractmethod
    def action_keys(self) -> list[Key]: ...

    @property
    @abstractmethod
    def reward_keys(self) -> list[Key]: ...

    @property
    @abstractmethod
    def done_keys(self) -> list[Key]:
        """Every flag of every done group."""

    @property
    def reset_keys(self) -> list[Key]:
        """The mask of every done group."""
        return listed((*as_path(key)[:-1], RESET) for key in self.done_keys)

    @property
    def ragged_keys(self) -> list[Key]:
        """The leaves whose shape changes. With any, every result is a lazy stack of the rows."""
        return []

    @property
    def action_key(self) -> Key:
        return _the_one(self.action_keys, "action")

    @property
    def reward_key(self) -> Key:
        return _the_one(self.reward_keys, "reward")

    @abstractmethod
    def reset(
        self,
        tensordict: TensorDictBase | None = None,
        *,
        seed: Seed = None,
        options: dict[str, Any] | None = None,
    ) -> TensorDictBase:
        """Restart the rows that the ``"_reset"`` entries select, or all, and return the state."""

    @abstractmethod
    def step(self, tensordict: TensorDictBase) -> TensorDictBase:
        """Apply the action, and return the given entries with the results under ``"next"``."""

    @abstractmethod
    def rand_action(self, tensordict: TensorDictBase | None = None) -> TensorDictBase:
        """Set a random action in `tensordict`, or in a new one, and return it."""

    @abstractmethod
    def set_seed(self, seed: int) -> int:
        """Seed the rows and `rand_action`, and return the first seed that was not used."""

    @abstractmethod
    def fake_tensordict(self) -> TensorDictBase:
        """A transition of zeros, with every key, shape and dtype of a real one."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """A snapshot from which `load_state_dict` continues."""

    @abstractmethod
    def load_state_dict(self, state_dict: dict[str, Any]) -> None: ...

    @abstractmethod
    def to(self, device: torch.device | str | int) -> Self:
        """Return later results on `device`."""

    @abstractmethod
    def close(self) -> None: ...

    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """Step, and return the transition and the state to act on next, ended rows restarted."""
        transition = self.step(tensordict)
        return transition, self.maybe_reset(self._state_after(transition))

    def maybe_reset(self, tensordict: TensorDictBase) -> TensorDictBase:
        """Restart the rows whose flags are set in the given state."""
        ended = masks.end_masks(tensordict, self._flags)
        if not masks.is_any_set(ended):
            return tensordict
        return self.reset(trees.merged(tensordict, ended))

    def rollout(
        self,
        max_steps: int,
        policy: Policy | None = None,
        *,
        break_when_any_done: bool = True,
        auto_reset: bool = True,
        tensordict: TensorDictBase | None = None,
        callback: Callable[[Self, TensorDictBase], object] | None = None,
        out: TensorDictBase | None = None,
        auto_cast_to_device: bool = False,
        policy_device: torch.device | str | None = None,
    ) -> TensorDictBase:
        """Run a policy, and return the transitions as ``[*batch, time]``.

        Rows that end on the last step are not restarted, so ``step_mdp(result[..., -1])`` is the
        state from which to continue.

        Args:
            max_steps: The most steps to take.
            policy: Takes a state and returns it with the action set. Random by default.
            break_when_any_done: Stop after the first step on which a row ends. Otherwise run the
                full length, through resets.
            auto_reset: Begin with ``reset(tensordict)``. Otherwise continue from `tensordict`.
            tensordict: See `auto_reset`.
            callback: Called with the env and the transition after every step.
            out: A TensorDict of the result's batch size to write into and return.
            auto_cast_to_device: Run the policy on the device of its parameters.
            policy_device: Run the policy on this device.
        """
        if max_steps < 1:
            raise ValueError(f"max_steps must be at least 1, but got {max_steps}.")
        if tensordict is None and not auto_reset:
            raise ValueError("auto_reset=False continues from a state: pass it as tensordict=.")
        if out is not None:
            size = self.batch_size if tensordict is None else tensordict.batch_size
            rollout.check_output(out, size, max_steps, may_stop=break_when_any_done)
        act: Policy = self.rand_action
        if policy is not None:
            if policy_device is None and auto_cast_to_device:
                policy_device = rollout.device_of(policy)
            away = None if policy_device is None else usable_device(policy_device)
            act = partial(rollout.call_policy, policy, device=away)

        if auto_reset or tensordict is None:
            state = self.reset(tensordict)
        else:
            state = self.maybe_reset(trees.without(tensordict, self._spent))
        steps = []
        for index in range(max_steps):
            last = index == max_steps - 1
            if last or break_when_any_done:
                transition = self.step(act(state))
                last = last or self._has_ended(transition)
                state = state if last else self._state_after(transition)
            else:
                transition, state = self.step_and_maybe_reset(act(state))
            steps.append(transition)
            if callback is not None:
                callback(self, transition)
            if last:
                break
        return rollout.over_time(steps, out)

    def describe(self) -> str:
        """A table of the keys, with the role, shape and dtype of each."""
        roles = {
            "observation": self.observation_keys,
            "action": self.action_keys,
            "reward": self.reward_keys,
            "flag": self.done_keys,
            "state": [key for key in self.state_keys if key not in self.observation_keys],
        }
        forms: dict[Path, dict[str, None]] = {}
        for path, leaf in trees.leaves(self.fake_tensordict()):
            path = path[1:] if path[0] == "next" else path
            kind = str(leaf.dtype) if isinstance(leaf, torch.Tensor) else "object"
            form = f"{kind.removeprefix('torch.')} {list(leaf.shape)}"
            if ragged := [key for key in self.ragged_keys if covers([as_path(key)], path)]:
                path, form = as_path(ragged[0]), f"{form}, ragged"
            forms.setdefault(path, {})[form] = None
        table = [
            (role, repr(key), " or ".join(forms[as_path(key)]))
            for role, keys in roles.items()
            for key in keys
        ]
        width = max(len(key) for _, key, _ in table)
        return "\n".join([repr(self), *(f"{a:<11}  {b:<{width}}  {c}" for a, b, c in table)])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_size={list(self.batch_size)}, device='{self.device}')"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @cached_property
    def _flags(self) -> KeyTree:
        return key_tree(self.done_keys)

    @cached_property
    def _actions(self) -> KeyTree:
        return key_tree(self.action_keys)

    @cached_property
    def _masks(self) -> KeyTree:
        return key_tree([RESET, *self.reset_keys])

    @cached_property
    def _spent(self) -> KeyTree:
        """What does not outlive a step. A kept action would hide a policy that sets none."""
        outputs = [*self.observation_keys, *self.state_keys]
        used = [key for key in self.action_keys + self.reward_keys if key not in outputs]
        return key_tree(["next", RESET, *self.reset_keys, *used])

    @cached_property
    def _replaced(self) -> KeyTree:
        """What a step leaves nothing of at the root of the following state."""
        own = self.observation_keys + self.done_keys + self.action_keys + self.reward_keys
        return key_tree(["next", RESET, *self.reset_keys, *own])

    @cached_property
    def _outputs(self) -> KeyTree:
        return key_tree(self.observation_keys + self.reward_keys + self.done_keys)

    def _forget_keys(self) -> None:
        """Drop what was worked out from the keys."""
        for name, member in vars(TensorDictEnv).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)

    def _check_batch(self, tensordict: object, call: str, size: torch.Size | None = None) -> None:
        """Raise unless it is a TensorDict of the given batch size, by default the env's."""
        if not trees.is_group(tensordict):
            raise TypeError(f"{call}() takes a TensorDict, but got a {type(tensordict).__name__}.")
        expected = self.batch_size if size is None else size
        if tensordict.batch_size != expected and self.batch_locked:
            keys = listed(path for path, _ in trees.leaves(tensordict))
            advice = "This env is batch-locked: give the TensorDict batch_size=env.batch_size."
            raise ValueError(
                f"{call}() expected batch size {list(expected)}, but got "
                f"{list(tensordict.batch_size)} with the keys {keys}. "
                + (advice if size is None else "It needs one row for each row that it is about.")
            )

    def _transition(self, root: TensorDictBase, outcome: TensorDictBase) -> TensorDictBase:
        """`root` with `outcome` under "next", beside what the policy wrote there."""
        if type(root) is type(outcome) is TensorDict and "next" not in (own := dict(root.items())):
            own["next"] = outcome
            return trees.group(own, root.batch_size, root.device)
        written = root.get("next", None)
        if trees.is_group(written):
            written = trees.without(written, self._outputs)
            self._carry([path for path, _ in trees.leaves(written)])
            outcome = trees.merged(written, outcome)
        return trees.with_entry(root, "next", outcome)

    def _carry(self, paths: Sequence[Path]) -> None:
        """Remember keys as recurrent state. Once promoted, they look like any other root key."""
        if not self._carried.issuperset(paths):
            self._carried.update(paths)
            self._carried_tree = key_tree(self._carried)

    def _state_after(self, transition: TensorDictBase) -> TensorDictBase:
        # Cloned, so that a policy that works in place cannot rewrite the last transition.
        outcome = trees.without(transition.get("next"), self._spent)
        outcome = trees.mapped(outcome, lambda leaf: leaf.clone(), outcome.device)
        return trees.merged(trees.without(transition, self._spent), outcome)

    def _has_ended(self, transition: TensorDictBase) -> bool:
        return masks.is_any_set(masks.end_masks(transition.get("next"), self._flags))


def _the_one(keys: list[Key], role: str) -> Key:
    if len(keys) != 1:
        raise KeyError(f"This env has {len(keys)} {role} keys, {keys}. Use {role}_keys.")
    return keys[0]
