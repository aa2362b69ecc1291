"""The TorchRL specs of a batch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from tensordict import NonTensorData
from torchrl import data as specs

from vecspec.reference.batched import objects, trees
from vecspec.reference.batched.gymnasium_rows import GymnasiumRows
from vecspec.reference.batched.keys import Path, as_path
from vecspec.reference.batched.layout import Leaf, Node, Stack, filtered, layout_of
from vecspec.reference.batched.rows import Rows
from vecspec.reference.batched.sampling import bounds
from vecspec.reference.batched.tensordict_description import ROLES

if TYPE_CHECKING:
    from vecspec.reference.batched.env import BatchedEnv

# torch cannot compare these, so a bounded spec of them could not check a value.
_UNORDERED = (torch.uint16, torch.uint32, torch.uint64)


def specs_of(env: "BatchedEnv", rows: Rows) -> dict[str, Any]:
    """The full spec of each role."""
    fake, ragged = env.fake_tensordict(), frozenset(map(as_path, env.ragged_keys))
    object_paths = objects.object_paths(fake, ragged)
    plain = objects.with_placeholders(fake, object_paths)
    flags = {as_path(key) for key in env.done_keys}

    found = {}
    for role in ROLES:
        at_root = role in ("state", "action")
        layout = layout_of(trees.without(plain, {"next": None}) if at_root else plain.get("next"))
        layout = filtered(layout, set(map(as_path, getattr(env, f"{role}_keys"))).__contains__)
        values = layout.gather(fake if at_root else fake.get("next"))
        examples = dict(zip(layout.leaves(), values, strict=True))

        def leaf_spec(leaf: Leaf, examples: dict[Leaf, Any] = examples) -> Any:
            if leaf.path in object_paths:
                return _of_object(leaf, examples[leaf])
            if isinstance(rows, GymnasiumRows) and leaf.path[0] in ("observation", "action"):
                return _from_spaces(rows.spaces_of(leaf), leaf)
            if leaf.dtype == torch.bool or leaf.path in flags:
                return specs.Categorical(2, leaf.shape, dtype=leaf.dtype)
            return specs.Unbounded(leaf.shape, dtype=leaf.dtype)

        found[role] = _composite(layout, leaf_spec)
        if not isinstance(rows, GymnasiumRows):
            found[role] = _rows_own(env, role, found[role], object_paths)
    return found


def spans_the_actions(rows: GymnasiumRows) -> bool:
    """Whether the action spec draws only actions that lie in the rows' spaces."""
    if rows.objects and rows.objects.schema.inputs.leaves():
        return False
    for leaf in rows.schema.inputs.leaves():
        low, high = bounds(rows.spaces_of(leaf), leaf)
        if leaf.dtype in _UNORDERED or not (np.isfinite([low, high]).all() or _is_free(low, high)):
            return False
    return True


def _rows_own(env: "BatchedEnv", role: str, unbounded: Any, object_paths: frozenset[Path]) -> Any:
    """The stacked specs of rows that are TorchRL envs. Other rows declare no bounds."""
    try:
        each = env.get_attr(f"full_{role}_spec")
    except AttributeError:
        return unbounded
    if not all(isinstance(spec, specs.TensorSpec) for spec in each):
        return unbounded  # a batch as a row forwards the name, and answers with a list
    own: Any = torch.stack([spec.clone().to(env.device) for spec in each])
    for key in set(unbounded.keys(True, True)) - set(own.keys(True, True)):
        if as_path(key) not in object_paths:
            own[key] = unbounded[key]
    return own


def _composite(node: Node, leaf_spec: Callable[[Leaf], Any]) -> Any:
    if isinstance(node, Leaf):
        return leaf_spec(node)
    if isinstance(node, Stack):
        return torch.stack([_composite(member, leaf_spec) for member in node.members], node.dim)
    entries = {name: _composite(entry, leaf_spec) for name, entry in node.entries}
    return specs.Composite(entries, shape=node.batch_size)


def _of_object(leaf: Leaf, example: Any) -> Any:
    if isinstance(example, torch.Tensor):
        free = [-1 if size == 1 else size for size in example.shape[leaf.batch_dims :]]
        return specs.Unbounded((*leaf.shape, *free), dtype=example.dtype)
    first = example[(0,) * example.ndim] if example.ndim else example
    data = first.data if isinstance(first, NonTensorData) else None
    return specs.NonTensor((), example_data=data).expand(leaf.shape)


def _is_free(low: Any, high: Any) -> bool:
    return bool((np.isinf(low) & np.isinf(high)).all())


def _from_spaces(row_spaces: list[spaces.Space[Any]], leaf: Leaf) -> Any:
    low, high = bounds(row_spaces, leaf)
    first, shape, dtype = row_spaces[0], leaf.shape, leaf.dtype
    if dtype in _UNORDERED or _is_free(low, high):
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
