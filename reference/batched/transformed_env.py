"""An env with transforms on top."""

import copy
from typing import Any, Self

import torch
from tensordict import TensorDictBase

from vecspec.reference.batched import masks, snapshot, trees
from vecspec.reference.batched.interface import Seed, TensorDictEnv
from vecspec.reference.batched.keys import Key, as_path, key_tree, listed
from vecspec.reference.batched.transforms import Transform


class TransformedEnv(TensorDictEnv):
    """`base_env` with each transform applied in turn. It is batch-locked if its base is."""

    def __init__(self, base_env: TensorDictEnv, *transforms: Transform) -> None:
        super().__init__()
        if not isinstance(base_env, TensorDictEnv):
            raise TypeError(
                "TransformedEnv takes a BatchedEnv, a ModelEnv or another TransformedEnv, but got "
                f"a {type(base_env).__name__}."
            )
        if strays := [it for it in transforms if not isinstance(it, Transform)]:
            raise TypeError(f"{strays[0]!r} is not a transform, such as StepCounter(100).")
        *inner, outermost = transforms or (Transform(),)
        self.base_env = base_env
        self._below = TransformedEnv(base_env, *inner) if inner else base_env
        # A copy, since a transform holds state and the same one may be given to two envs.
        self._transform = copy.copy(outermost)
        self._added = self._transform.bind(self._below)
        # The env below would pass these on as the caller's own, stale values and all.
        known = self._below.observation_keys + self._below.done_keys
        own = [as_path(key) for keys in self._added.values() for key in keys if key not in known]
        self._own = key_tree([*own, *(("next", *path) for path in own)])

    @property
    def batch_size(self) -> torch.Size:
        return self._below.batch_size

    @property
    def device(self) -> torch.device:
        return self._below.device

    @property
    def batch_locked(self) -> bool:
        return self._below.batch_locked

    @property
    def observation_keys(self) -> list[Key]:
        return self._extended(self._below.observation_keys, "observation")

    @property
    def state_keys(self) -> list[Key]:
        return self._extended(self._below.state_keys, "state")

    @property
    def ragged_keys(self) -> list[Key]:
        return self._below.ragged_keys

    @property
    def action_keys(self) -> list[Key]:
        return self._below.action_keys

    @property
    def reward_keys(self) -> list[Key]:
        return self._below.reward_keys

    @property
    def done_keys(self) -> list[Key]:
        return self._extended(self._below.done_keys, "done")

    def reset(
        self,
        tensordict: TensorDictBase | None = None,
        *,
        seed: Seed = None,
        options: dict[str, Any] | None = None,
    ) -> TensorDictBase:
        given = None if tensordict is None else self._undone(tensordict, "reset")
        state = self._below.reset(given, seed=seed, options=options)
        fresh = torch.ones(state.batch_size, dtype=torch.bool)
        if given is not None and not (chosen := trees.only(given, self._masks)).is_empty():
            fresh = masks.selected(chosen)
        self._transform.on_reset(tensordict, state, fresh)
        return state

    def step(self, tensordict: TensorDictBase) -> TensorDictBase:
        below = self._below.step(self._undone(tensordict, "step"))
        outcome = below.get("next")
        self._transform.on_step(tensordict, outcome)
        root = trees.moved(trees.without(tensordict, self._masks), self.device)
        root = trees.merged(root, trees.only(below, self._actions))
        return trees.with_entry(root, "next", outcome)

    def rand_action(self, tensordict: TensorDictBase | None = None) -> TensorDictBase:
        return self._below.rand_action(tensordict)

    def set_seed(self, seed: int) -> int:
        return self._below.set_seed(seed)

    def fake_tensordict(self) -> TensorDictBase:
        fake = self._below.fake_tensordict()
        root, outcome = trees.without(fake, {"next": None}), fake.get("next")
        for part in (root, outcome):
            self._transform.on_fake(part)
        return trees.mapped(trees.with_entry(root, "next", outcome), masks.zeros_like, self.device)

    def state_dict(self) -> dict[str, Any]:
        below, own = self._below.state_dict(), self._transform.state_dict()
        return snapshot.sealed(self._kind(), below=below, transform=own)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        snapshot.check_seal(state_dict, self._kind(), "below", "transform")
        self._below.load_state_dict(state_dict["below"])
        self._transform.load_state_dict(state_dict["transform"])

    def to(self, device: torch.device | str | int) -> Self:
        self._below.to(device)
        return self

    def close(self) -> None:
        self._below.close()

    def __getattr__(self, name: str) -> Any:
        # These methods of the base would silently leave the transforms out.
        if name.startswith("_") or name in ("base_env", "as_torchrl", "send", "recv"):
            raise AttributeError(f"TransformedEnv has no attribute {name!r}")
        return getattr(self.base_env, name)

    def _kind(self) -> str:
        return f"TransformedEnv with {type(self._transform).__name__}"

    def _extended(self, keys: list[Key], role: str) -> list[Key]:
        return listed(map(as_path, keys + self._added.get(role, [])))

    def _undone(self, tensordict: TensorDictBase, call: str) -> TensorDictBase:
        self._check_batch(tensordict, call)
        given = trees.without(tensordict)
        self._transform.undo(given)
        return trees.without(given, self._own)
