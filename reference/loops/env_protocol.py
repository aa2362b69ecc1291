"""What the loops ask of an env. `BatchedEnv` and TorchRL's envs both offer it."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from tensordict import TensorDictBase

from vecspec.reference.batched.env import BatchedEnv
from vecspec.reference.batched.interface import TensorDictEnv
from vecspec.reference.batched.keys import Key, KeyTree, key_tree


class LoopEnv(Protocol):
    """A batch of rows that speaks TensorDict. Names and meanings are TorchRL's.

    A loop calls only what its work needs: `rand_action` for random actions, `state_dict` for its
    own, and so on. `action_keys` and `done_keys` are read if they are there.
    """

    @property
    def batch_size(self) -> torch.Size: ...

    def set_seed(self, seed: int, /) -> int | None: ...

    def reset(self, tensordict: TensorDictBase | None = None, /) -> TensorDictBase: ...

    def rand_action(self, tensordict: TensorDictBase, /) -> TensorDictBase: ...

    def step_and_maybe_reset(
        self, tensordict: TensorDictBase, /
    ) -> tuple[TensorDictBase, TensorDictBase]: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state_dict: dict[str, Any], /) -> object: ...


def require_loop_env(env: object) -> None:
    """Refuse something that is not a batched TensorDict env, before any loop starts on it."""
    if not hasattr(env, "step_and_maybe_reset"):
        raise TypeError(
            f"Expected a batched env with step_and_maybe_reset, got {type(env).__name__}. "
            "Batch single envs with BatchedEnv([make_env, ...])."
        )


def is_constructor(env: object) -> bool:
    """Whether this makes an env, rather than being one. TorchRL's envs are callable too."""
    return isinstance(env, type) or (callable(env) and not hasattr(env, "reset"))


def action_keys(env: LoopEnv) -> Sequence[Key]:
    return getattr(env, "action_keys", ["action"])


def private_results(env: LoopEnv) -> KeyTree:
    """The leaves of a transition that are sure to be shared with neither the env nor a state."""
    if type(env) is not BatchedEnv:  # A subclass may keep what it returns.
        return {}
    return {"next": key_tree(env.observation_keys + env.reward_keys + env.done_keys)}


def close(env: object) -> None:
    # TorchRL's envs refuse a second close. vecspec's would put the question to their rows.
    was_closed = not isinstance(env, TensorDictEnv) and getattr(env, "is_closed", False)
    if hasattr(env, "close") and not was_closed:
        env.close()
