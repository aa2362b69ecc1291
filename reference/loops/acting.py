"""Chooses a collector's actions: by the policy on its own device, or at random."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any

import torch
from tensordict import TensorDictBase

from vecspec.reference.batched import trees
from vecspec.reference.batched.interface import TensorDictEnv
from vecspec.reference.batched.keys import Path, as_path, key_tree
from vecspec.reference.batched.rollout import Policy, call_policy
from vecspec.reference.loops.env_protocol import LoopEnv, action_keys
from vecspec.reference.loops.stacking import blank, snapshot

Weights = Mapping[str, Any]


class Actor:
    """A policy, with the checks and the moves between devices that surround each call."""

    def __init__(self, env: LoopEnv, policy: Policy | None, device: torch.device | None) -> None:
        require_policy(policy)
        self._env = env
        self._action_paths = [as_path(key) for key in action_keys(env)]
        # TorchRL keeps the last action in the state, where it would hide a policy that sets none.
        read = [*getattr(env, "observation_keys", ()), *getattr(env, "state_keys", ())]
        spent = set(self._action_paths) - set(map(as_path, read))
        self._spent = None if isinstance(env, TensorDictEnv) else key_tree(spent)
        self._device = device
        self._outputs: TensorDictBase | None = None
        self.original = policy
        self.policy = placed(policy, device)

    def act(self, state: TensorDictBase) -> TensorDictBase:
        if self.policy is None:
            return self._env.rand_action(state)
        if self._spent:
            state = trees.without(state, self._spent)
        state = call_policy(self.policy, state, self._device)
        for path in self._action_paths:
            if not _holds(state, path):
                raise KeyError(
                    f"The policy set no action: expected the key {'.'.join(path)!r}, saw "
                    f"{sorted(map(str, state.keys()))}. A policy returns the state with the "
                    "action set."
                )
        return state

    def act_at_random(self, state: TensorDictBase) -> TensorDictBase:
        """A random action, and zeros for the policy's other outputs.

        Without the zeros, warm-up batches would lack keys that later ones have, and a replay
        buffer takes its layout from the first batch.
        """
        if self.policy is not None:
            if self._outputs is None:
                present = key_tree(path for path, _ in trees.leaves(state))
                self._outputs = trees.without(self.act(snapshot(state)), present)
            state = trees.merged(state, blank(self._outputs))
        return self._env.rand_action(state)


def require_policy(policy: object) -> None:
    if policy is not None and not callable(policy):
        raise TypeError(f"The policy must be a callable or None, got {type(policy).__name__}.")


def weights_of(source: object) -> dict[str, Any] | None:
    """A CPU copy of the weights of a module, state dict or TensorDict; None for a function."""
    if isinstance(source, TensorDictBase):
        source = dict(source.flatten_keys(".").items())
    elif hasattr(source, "state_dict"):
        source = source.state_dict()
    if not isinstance(source, Mapping):
        return None
    return {
        name: value.detach().to("cpu", copy=True)
        if isinstance(value, torch.Tensor)
        else copy.deepcopy(value)
        for name, value in source.items()
    }


def fitting_weights(policy: object, source: object) -> dict[str, Any]:
    """The weights of `source`, once it is certain that all of them will load into `policy`."""
    if not (hasattr(policy, "state_dict") and hasattr(policy, "load_state_dict")):
        raise TypeError(
            f"The policy ({type(policy).__name__}) has no state_dict and load_state_dict, so it "
            "cannot take weights. Make it a torch.nn.Module."
        )
    weights = weights_of(source)
    if weights is None:
        raise TypeError(f"Expected a module or a state dict, got {type(source).__name__}.")
    expected, seen = _shapes(policy.state_dict()), _shapes(weights)
    for name in sorted(expected.keys() | seen.keys()):
        if expected.get(name) != seen.get(name):
            raise ValueError(
                f"The weights do not fit the policy at {name!r}: expected "
                f"{expected.get(name, 'no such entry')}, saw {seen.get(name, 'no such entry')}."
            )
    return weights


def _shapes(weights: Weights) -> dict[str, str]:
    return {
        name: f"shape {list(value.shape)}" if isinstance(value, torch.Tensor) else "an object"
        for name, value in weights.items()
    }


def placed(policy: Policy | None, device: torch.device | None) -> Policy | None:
    """The policy itself if it is on `device`, else a copy there: the learner's stays put."""
    if device is None or not isinstance(policy, torch.nn.Module):
        return policy
    tensors = itertools.chain(policy.parameters(), policy.buffers())
    if all(tensor.device == device for tensor in tensors):
        return policy
    return copy.deepcopy(policy).to(device)


def _holds(node: object, path: Path) -> bool:
    if node is None or not path:
        return node is not None
    if trees.is_lazy(node):
        # Rows that differ need not all have every action. The env knows which row needs which.
        return any(_holds(part, path) for part in node.tensordicts)
    return trees.is_group(node) and _holds(node.get(path[0], None), path[1:])
