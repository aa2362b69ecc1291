"""A `BatchedEnv` as a TorchRL ``EnvBase``. The only module of the reference that needs torchrl."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDictBase

from vecspec.reference.batched import trees
from vecspec.reference.batched.gymnasium_rows import GymnasiumRows
from vecspec.reference.batched.keys import RESET, Key, as_path, key_tree
from vecspec.reference.batched.layout import Leaf, Node, Stack, filtered, layout_of
from vecspec.reference.batched.rows import Held, ResetKeywords, Rows
from vecspec.reference.batched.sampling import bounds

try:
    from torchrl import data as specs
    from torchrl.envs import EnvBase
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "as_torchrl() needs the extra `torchrl`: pip install 'vecspec[torchrl]'", name=error.name
    ) from error

if TYPE_CHECKING:
    from vecspec.reference.batched.env import BatchedEnv

StepOthers = Callable[[TensorDictBase, Held], TensorDictBase]
_ROLES = ("observation", "state", "action", "reward", "done")
# torch cannot compare these, so a bounded spec of them could not check a value.
_UNORDERED = (torch.uint16, torch.uint32, torch.uint64)


class TorchRLEnv(EnvBase):  # type: ignore[misc]
    """Supplies the rows' steps and resets. Everything around them is TorchRL's own."""

    def __init__(self, env: "BatchedEnv", rows: Rows, step_others: StepOthers) -> None:
        super().__init__(device=env.device, batch_size=env.batch_size)
        self._batched, self._step_others = env, step_others
        # The rows know their present action masks, and these specs do not. It is set on the
        # instance because TorchRL refuses to transform the actions of a class that overrides it.
        self.rand_action = env.rand_action
        with suppress(AttributeError):
            self._supports_set_state = all(env.get_attr("_supports_set_state"))
        self._given_to_reset = key_tree([RESET, *env.reset_keys, *env.state_keys])
        self._from_reset = key_tree(env.observation_keys + env.done_keys)
        self._action_tree = key_tree(env.action_keys)
        self._from_step = key_tree(env.observation_keys + env.done_keys + env.reward_keys)
        for role, spec in _specs_of(env, rows).items():
            setattr(self, f"full_{role}_spec", spec.to(env.device))
        self.is_closed = False

    def _reset(self, tensordict: TensorDictBase | None, **kwargs: Any) -> TensorDictBase:
        carried = self._batched._carried_tree
        wanted = carried | self._given_to_reset
        given = None if tensordict is None else trees.only(tensordict, wanted)
        seed, options = kwargs.pop("seed", None), kwargs.get("options")
        if not kwargs.get("set_state"):
            kwargs.pop("set_state", None)
        if kwargs.keys() - {"options"}:
            options = ResetKeywords(kwargs)
        state = self._batched.reset(given, seed=seed, options=options)
        return trees.only(state, carried | self._from_reset)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        held = _held_rows(tensordict)
        outcome = trees.only(self._step_others(tensordict, held).get("next"), self._from_step)
        if held:
            skipped = trees.only(self._skip_tensordict(tensordict), self._from_step)
            for row in held:
                outcome[row].update_(skipped[row])
        return outcome

    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """In one round trip. TorchRL's own would leave stale the keys that only some rows have."""
        hooked = getattr(self, "_post_step_mdp_hooks", None) is not None
        if hooked or tensordict.get("_step", None) is not None:
            both: tuple[TensorDictBase, TensorDictBase] = super().step_and_maybe_reset(tensordict)
            return both
        transition, state = self._batched.step_and_maybe_reset(tensordict)
        # As in TorchRL, the results join the input, and the state keeps the action.
        kept = trees.only(tensordict, self._action_tree)
        return tensordict.set("next", transition.get("next")), trees.merged(kept, state)

    def _set_seed(self, seed: int | None) -> None:
        if seed is not None:
            self._batched.set_seed(seed)

    def state_dict(self, **_: Any) -> dict[str, Any]:
        return self._batched.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any], **_: Any) -> None:
        self._batched.load_state_dict(state_dict)

    def to(self, device: torch.device | str | int) -> Self:
        super().to(self._batched.to(device).device)
        return self

    def close(self, *, raise_if_closed: bool = True) -> None:
        self.is_closed = True
        self._batched.close()

    def __del__(self) -> None:
        """Leave the batch open, since its owner may still use it. It closes when it is dropped."""

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_") or hasattr(type(self), name):
                raise
        return getattr(self._batched, name)


def _held_rows(tensordict: TensorDictBase) -> list[int]:
    """The rows that a "_step" mask leaves out, as `break_when_all_done=True` does."""
    mask = tensordict.get("_step", None)
    if mask is None or mask.all():
        return []
    by_row = mask.reshape(len(mask), -1)
    if (by_row.any(1) != by_row.all(1)).any():
        raise NotImplementedError(
            'A row steps as a whole, so a "_step" mask cannot leave out some of its elements. '
            "Use break_when_any_done=False in place of break_when_all_done=True."
        )
    return list((~by_row[:, 0]).nonzero().flatten().tolist())


def _specs_of(env: "BatchedEnv", rows: Rows) -> dict[str, Any]:
    fake = env.fake_tensordict()
    inputs, outputs = layout_of(trees.without(fake, {"next": None})), layout_of(fake.get("next"))
    flags = {as_path(key) for key in env.done_keys}

    def leaf_spec(leaf: Leaf) -> Any:
        if isinstance(rows, GymnasiumRows) and leaf.path[0] in ("observation", "action"):
            return _from_spaces(rows.spaces_of(leaf), leaf)
        if leaf.dtype == torch.bool or leaf.path in flags:
            return specs.Categorical(2, leaf.shape, dtype=leaf.dtype)
        return specs.Unbounded(leaf.shape, dtype=leaf.dtype)

    found = {}
    for role in _ROLES:
        keys: list[Key] = getattr(env, f"{role}_keys")
        layout = inputs if role in ("state", "action") else outputs
        found[role] = _composite(filtered(layout, set(map(as_path, keys)).__contains__), leaf_spec)
        if not isinstance(rows, GymnasiumRows):
            found[role] = _rows_own(env, role, found[role])
    return found


def _rows_own(env: "BatchedEnv", role: str, unbounded: Any) -> Any:
    """The stacked specs of rows that are TorchRL envs. Other rows declare no bounds."""
    try:
        each = env.get_attr(f"full_{role}_spec")
    except AttributeError:
        return unbounded
    if not all(isinstance(spec, specs.TensorSpec) for spec in each):
        return unbounded  # a batch as a row forwards the name, and answers with a list
    own: Any = torch.stack([spec.clone().to(env.device) for spec in each])
    for key in set(unbounded.keys(True, True)) - set(own.keys(True, True)):
        own[key] = unbounded[key]
    return own


def _composite(node: Node, leaf_spec: Callable[[Leaf], Any]) -> Any:
    if isinstance(node, Leaf):
        return leaf_spec(node)
    if isinstance(node, Stack):
        return torch.stack([_composite(member, leaf_spec) for member in node.members], node.dim)
    entries = {name: _composite(entry, leaf_spec) for name, entry in node.entries}
    return specs.Composite(entries, shape=node.batch_size)


def _from_spaces(row_spaces: list[spaces.Space[Any]], leaf: Leaf) -> Any:
    low, high = bounds(row_spaces, leaf)
    first, shape, dtype = row_spaces[0], leaf.shape, leaf.dtype
    if dtype in _UNORDERED or (np.isinf(low) & np.isinf(high)).all():
        return specs.Unbounded(shape, dtype=dtype)
    if dtype == torch.bool or isinstance(first, spaces.MultiBinary):
        return (
            specs.Binary(shape=shape, dtype=dtype) if shape else specs.Categorical(2, dtype=dtype)
        )
    if not low.any() and all(space == first for space in row_spaces):
        if isinstance(first, spaces.Discrete):
            return specs.Categorical(int(first.n), shape, dtype=dtype)
        if isinstance(first, spaces.MultiDiscrete):
            return specs.MultiCategorical(first.nvec.tolist(), shape, dtype=dtype)
    return specs.Bounded(torch.from_numpy(low), torch.from_numpy(high), shape, dtype=dtype)
