"""Keeps copies of steps, and stacks steps into batches."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from tensordict import NonTensorData, NonTensorStack, TensorDictBase

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import KeyTree


def snapshot(
    step: TensorDictBase, device: torch.device | None = None, private: KeyTree = trees.NOTHING
) -> TensorDictBase:
    """A copy that neither the env nor the policy can write to, should they reuse a tensor.

    Nobody else holds the `private` leaves, so they need no copy.
    """
    if trees.is_lazy(step):
        parts = [snapshot(part, device, private) for part in step.tensordicts]
        return trees.lazy_stack(parts, step.stack_dim)
    copies = trees.entries(step)
    for name, value in copies.items():
        below = private.get(name, trees.NOTHING)
        if trees.is_group(value):
            copies[name] = snapshot(value, device, below or trees.NOTHING)
        elif device is not None and value.device != device:
            copies[name] = value.to(device)
        elif below is not None:
            copies[name] = value.clone()
    return trees.group(copies, step.batch_size, device or step.device)


def blank(data: TensorDictBase) -> TensorDictBase:
    """The keys and shapes of `data`, with zeros for tensors and None for objects."""
    return trees.mapped(data, _blank_leaf, data.device)


def stack_steps(steps: Sequence[TensorDictBase]) -> TensorDictBase:
    """Stack `[*batch]` steps into `[*batch, time]`.

    Alike rows come back dense, and rows that differ stay a lazy stack of rows, each dense in
    time. A leaf that some steps lack, such as a recurrent state before the policy's first call,
    is zero there. If a leaf changes shape from step to step, time itself is stacked lazily.
    """
    dim = steps[0].batch_dims
    batch = trees.stacked(steps, dim)
    if trees.is_lazy(batch):
        # Looking for gaps only now keeps the search off the usual path.
        keys = [{path for path, _ in trees.leaves(step)} for step in steps]
        if any(each != keys[0] for each in keys):
            every = functools.reduce(trees.merged, steps)
            batch = trees.stacked([trees.merged(blank(every), step) for step in steps], dim)
    return name_time(batch)


def name_time(batch: TensorDictBase) -> TensorDictBase:
    batch.names = [*[None] * (batch.batch_dims - 1), "time"]
    return batch


def is_non_tensor(node: object) -> bool:
    return isinstance(node, NonTensorData | NonTensorStack)


def _blank_leaf(leaf: Any) -> Any:
    if is_non_tensor(leaf):
        return NonTensorData(data=None, batch_size=leaf.batch_size)
    return torch.zeros_like(leaf)
