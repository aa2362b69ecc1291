"""An env whose dynamics are a torch module."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from gymnasium import Space
from tensordict import TensorDict, TensorDictBase
from torch import Tensor

from vecspec.reference.batched import masks, snapshot, trees
from vecspec.reference.batched.done_groups import DoneGroups
from vecspec.reference.batched.interface import Seed, TensorDictEnv
from vecspec.reference.batched.keys import FLAGS, Key, key_tree, listed
from vecspec.reference.batched.layout import Leaf, layout_of
from vecspec.reference.batched.sampling import drawer
from vecspec.reference.batched.schema import Schema, check_present, conformed
from vecspec.reference.batched.streams import CPU, usable_device
from vecspec.reference.engine.leaves import ARRAY_SPACES

BURNIN = "burnin_obs"


class ModelEnv(TensorDictEnv):
    """A stateless env: the TensorDict holds the whole state, so it steps any batch size.

    Args:
        model: Reads a state with its ``"action"``, and returns a TensorDict with the next value
            of each entry of the state, ``"reward"``, and optionally ``"terminated"`` and
            ``"truncated"``. A ``TensorDictModule`` will do.
        start: Given a batch size and a CPU generator, returns a TensorDict of first states. It may
            hold ``"burnin_obs"``, the ``[*batch, T, ...]`` frames that came before them.
        action_space: The space of one action.
        batch_size: The batch size of a reset that is given no TensorDict.
        device: Where results are. By default, where `start` puts its own.
        differentiable: Keep the graph through `model`, for gradients through the dynamics.
    """

    def __init__(
        self,
        model: Callable[[TensorDictBase], TensorDictBase],
        start: Callable[[torch.Size, torch.Generator], TensorDictBase],
        *,
        action_space: Space[Any],
        batch_size: tuple[int, ...] | list[int] | int = (),
        device: torch.device | str | int | None = None,
        differentiable: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(action_space, ARRAY_SPACES):
            raise TypeError(
                "action_space must be a Box, Discrete, MultiDiscrete or MultiBinary, but got "
                f"{action_space!r}."
            )
        self.model, self._start, self._differentiable = model, start, differentiable
        self._batch_size = torch.Size([batch_size] if isinstance(batch_size, int) else batch_size)
        self._starts, self._sampler = torch.Generator(), np.random.default_rng()
        self._starts.seed()
        dtype = torch.from_numpy(np.zeros(0, action_space.dtype)).dtype
        self._action = Leaf(("action",), torch.Size(action_space.shape or ()), dtype, 0)
        self.action_space = action_space

        example = dict(trees.leaves(self._first_states(self._batch_size, torch.Generator())))
        self._observation_paths = [path for path in example if path != (BURNIN,)]
        if not self._observation_paths:
            raise ValueError('start() returned no state. Return at least an "observation".')
        self._observations = key_tree(self._observation_paths)
        self._device = usable_device(
            device if device is not None else next(iter(example.values())).device
        )
        if device is not None:
            self.to(device)

    @property
    def batch_size(self) -> torch.Size:
        return self._batch_size

    @property
    def device(self) -> torch.device:
        return self._device

    @property
    def batch_locked(self) -> bool:
        return False

    @property
    def observation_keys(self) -> list[Key]:
        return listed(self._observation_paths)

    @property
    def state_keys(self) -> list[Key]:
        return self.observation_keys

    @property
    def action_keys(self) -> list[Key]:
        return ["action"]

    @property
    def reward_keys(self) -> list[Key]:
        return ["reward"]

    @property
    def done_keys(self) -> list[Key]:
        return list(FLAGS)

    def reset(
        self,
        tensordict: TensorDictBase | None = None,
        *,
        seed: Seed = None,
        options: dict[str, Any] | None = None,
    ) -> TensorDictBase:
        """Draw first states. Where a ``"_reset"`` mask is false, the given state is kept."""
        if options:
            raise ValueError(f"A ModelEnv takes no options, but got {options!r}.")
        if tensordict is not None:
            self._check_batch(tensordict, "reset")
        given = TensorDict(batch_size=self._batch_size) if tensordict is None else tensordict
        flags = self._no_flags(given.batch_size)
        nothing: frozenset[tuple[str, ...]] = frozenset()
        layout = layout_of(flags)
        groups = DoneGroups(Schema(layout, layout, nothing, nothing, frozenset({("done",)})))
        chosen = groups.read(given)
        partial = chosen is not None and not groups.selects_all(chosen)
        if partial:
            self._check_state(given, "A masked reset")
        if seed is not None:
            self.set_seed(seed)  # type: ignore[arg-type]

        fresh = trees.moved(self._first_states(given.batch_size, self._starts), self._device)
        kept = trees.moved(trees.without(given, self._spent), self._device)
        if chosen is None or not partial:
            kept = masks.zeroed(kept, self._carried_tree, None)
            return trees.merged(trees.merged(kept, fresh), flags)
        selection = groups.as_tensordict(chosen, self._device)
        kept = masks.zeroed(kept, self._carried_tree, selection)
        return masks.restarted(kept, trees.merged(fresh, flags), selection)

    def step(self, tensordict: TensorDictBase) -> TensorDictBase:
        self._check_batch(tensordict, "step")
        self._check_state(tensordict, "A step")
        size = tensordict.batch_size
        leaf = self._action_for(size)
        action = tensordict.get("action", None)
        check_present(action, leaf, tensordict)
        checked = conformed(action, leaf, "action")
        root = trees.moved(trees.without(tensordict, self._masks), self._device)
        given = trees.without(root, {"next": None, "reward": None})
        if action.dtype != leaf.dtype:
            given.set("action", action.to(checked.dtype))
        with torch.set_grad_enabled(self._differentiable and torch.is_grad_enabled()):
            result = self.model(given)
        if not trees.is_group(result):
            raise TypeError(f"The model must return a TensorDict, but returned {result!r:.80}")

        outcome = trees.moved(trees.only(result, self._observations), self._device)
        for key in self.observation_keys:
            before, after = root.get(key), outcome.get(key, None)
            if after is None or after.shape != before.shape:
                seen = "nothing" if after is None else list(after.shape)
                raise ValueError(
                    f"The model must return {key!r} of shape {list(before.shape)}, but got {seen}."
                )
            # What the model left as it was still belongs to the caller's input.
            outcome.set(key, after.clone() if after is before else after)
        if result.get("reward", None) is None:
            raise KeyError(f'The model returned {list(result.keys())}, but no "reward".')
        outcome.set("reward", _column(result, "reward", size))
        terminated, truncated = (_flag(result, root, name) for name in FLAGS[1:])
        terminated = terminated | (_flag(result, root, "done") & ~truncated)
        outcome.update(
            dict(zip(FLAGS, (terminated | truncated, terminated, truncated), strict=True))
        )
        return self._transition(root, outcome)

    def rand_action(self, tensordict: TensorDictBase | None = None) -> TensorDictBase:
        if tensordict is None:
            tensordict = TensorDict(batch_size=self._batch_size, device=self._device)
        size = tensordict.batch_size
        draw = drawer([self.action_space], self._action_for(size), self._sampler)
        return tensordict.set("action", torch.from_numpy(draw()).to(self._device))

    def set_seed(self, seed: int) -> int:
        """Seed the one stream of first states, and that of random actions."""
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise ValueError(f"A ModelEnv takes one whole number from 0 as its seed, not {seed!r}.")
        self._starts.manual_seed(int(seed))
        self._sampler = np.random.default_rng(seed)
        return int(seed) + 1

    def fake_tensordict(self) -> TensorDictBase:
        size, device = self._batch_size, self._device
        state = self._first_states(size, torch.Generator())
        state = trees.mapped(state, lambda leaf: torch.zeros_like(leaf, device=device), device)
        state = trees.merged(state, self._no_flags(size))
        outcome = state.exclude(BURNIN).clone().set("reward", torch.zeros(*size, 1))
        action = self._action_for(size)
        state.set("action", torch.zeros(action.shape, dtype=action.dtype))
        return trees.with_entry(state, "next", outcome)

    def state_dict(self) -> dict[str, Any]:
        """The random streams. The model's weights are its owner's to save."""
        return snapshot.sealed(
            "ModelEnv",
            start_generator=self._starts.get_state(),
            action_generator=self._sampler.bit_generator.state,
            carried=sorted(self._carried),
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        snapshot.check_seal(
            state_dict, "ModelEnv", "start_generator", "action_generator", "carried"
        )
        self._starts.set_state(state_dict["start_generator"].to(CPU))
        self._sampler.bit_generator.state = state_dict["action_generator"]
        self._carry([tuple(path) for path in state_dict["carried"]])

    def to(self, device: torch.device | str | int) -> Self:
        """Move the results, and the model if it is a module."""
        self._device = usable_device(device)
        if isinstance(self.model, torch.nn.Module):
            self.model.to(self._device)
        return self

    def close(self) -> None:
        """There is nothing to free."""

    def _first_states(self, size: torch.Size, generator: torch.Generator) -> TensorDictBase:
        states = self._start(size, generator)
        if not trees.is_group(states) or states.batch_size != size:
            seen = list(states.batch_size) if trees.is_group(states) else type(states).__name__
            raise ValueError(
                f"start() must return a TensorDict of batch size {list(size)}, but got {seen}."
            )
        # Copies, since `start` may hand out views of a replay buffer.
        return trees.mapped(trees.without(states, self._flags), torch.clone, states.device)

    def _action_for(self, size: torch.Size) -> Leaf:
        shape = torch.Size((*size, *self._action.shape))
        return replace(self._action, shape=shape, batch_dims=len(size))

    def _no_flags(self, size: torch.Size) -> TensorDictBase:
        flags = {
            name: torch.zeros(*size, 1, dtype=torch.bool, device=self._device) for name in FLAGS
        }
        return trees.group(flags, size, self._device)

    def _check_state(self, data: TensorDictBase, call: str) -> None:
        if missing := [key for key in self.observation_keys if data.get(key, None) is None]:
            raise KeyError(
                f"{call} of a stateless env needs the state, but {missing} is missing. "
                "Pass what reset() or step_and_maybe_reset() returned."
            )


def _column(result: TensorDictBase, name: str, size: torch.Size) -> Tensor:
    value: Tensor = result.get(name)
    if value.shape not in (size, (*size, 1)):
        raise ValueError(
            f"The model must return {name!r} with shape {[*size, 1]}, but got {list(value.shape)}."
        )
    return value.reshape(*size, 1)


def _flag(result: TensorDictBase, root: TensorDictBase, name: str) -> Tensor:
    """A flag that the model wrote. One that it only handed back belongs to the previous step."""
    size, value = root.batch_size, result.get(name, None)
    if value is None or value is root.get(name, None):
        return torch.zeros(*size, 1, dtype=torch.bool, device=root.device)
    if value.dtype.is_floating_point:
        raise TypeError(f"The model must return {name!r} as bool, but got {value.dtype}.")
    return _column(result, name, size).to(root.device, torch.bool, copy=True)
