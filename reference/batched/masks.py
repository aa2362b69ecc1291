"""Which parts of a TensorDict restart: ``"_reset"`` masks, and the done flags that imply them.

A done group is a group that holds flags. The outermost ones decide, so a root flag decides alone.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import RESET, KeyTree


def end_masks(data: TensorDictBase, flags: KeyTree) -> TensorDictBase:
    """A mask in each outermost done group, set where any of its flags is."""
    if trees.is_lazy(data):
        parts = [end_masks(part, flags) for part in data.tensordicts]
        return trees.lazy_stack(parts, data.stack_dim)
    present = {name: value for name, value in trees.entries(data).items() if name in flags}
    own = [value.bool() for name, value in present.items() if flags[name] is None]
    if own:
        return trees.group({RESET: reduce(operator.or_, own)}, data.batch_size, data.device)
    nested = {name: end_masks(value, flags[name] or {}) for name, value in present.items()}
    return trees.group(nested, data.batch_size, data.device)


def truncate(data: TensorDictBase, flags: KeyTree, chosen: Tensor) -> None:
    """End the `chosen` elements of the batch in every done group: a row's agents end with it."""
    raise_flags(data, flags, ("done", "truncated"), chosen)


def raise_flags(data: TensorDictBase, flags: KeyTree, names: Sequence[str], chosen: Tensor) -> None:
    """Set `names` for `chosen`, in each group of `data` that has one of `flags` to shape them."""
    if trees.is_lazy(data):
        dim = data.stack_dim
        for index, part in enumerate(data.tensordicts):
            raise_flags(
                part, flags, names, chosen.select(dim, index) if dim < chosen.ndim else chosen
            )
        return
    present, model = trees.entries(data), None
    for name in flags.keys() & present.keys():
        if (below := flags[name]) is None:
            model = present[name]
        else:
            raise_flags(present[name], below, names, chosen)
    if model is not None:
        raised = spread_over(chosen.to(model.device), model.ndim)
        for name in names:
            data.set(name, present.get(name, torch.zeros_like(model, dtype=torch.bool)) | raised)


def of_rows(like: TensorDictBase, rows: Sequence[int]) -> TensorDictBase:
    """A root mask that selects these rows of a batch."""
    mask = torch.zeros(like.batch_size, dtype=torch.bool, device=like.device)
    mask[list(rows)] = True
    return trees.group({RESET: mask}, like.batch_size, like.device)


def any_within(mask: Tensor, batch_dims: int) -> Tensor:
    """`mask` reduced to its first `batch_dims` dimensions."""
    return mask.flatten(batch_dims).any(-1) if mask.ndim > batch_dims else mask


def spread_over(mask: Tensor, ndim: int) -> Tensor:
    """`mask` with trailing dimensions added, to broadcast against `ndim` dimensions."""
    return mask.reshape(*mask.shape, *[1] * (ndim - mask.ndim)) if ndim > mask.ndim else mask


def selected(masks: TensorDictBase, batch_dims: int | None = None) -> Tensor:
    """For each element of the batch, whether the outermost masks select any part of it."""
    dims = masks.ndim if batch_dims is None else batch_dims
    if trees.is_lazy(masks):
        if masks.stack_dim >= dims:
            return reduce(operator.or_, (selected(part, dims) for part in masks.tensordicts))
        parts = [selected(part, dims - 1) for part in masks.tensordicts]
        return torch.stack(parts, masks.stack_dim)
    table = trees.entries(masks)
    if RESET in table:
        return any_within(table[RESET], dims)
    nothing = torch.zeros(masks.batch_size[:dims], dtype=torch.bool, device=masks.device)
    return reduce(operator.or_, (selected(part, dims) for part in table.values()), nothing)


def is_any_set(masks: TensorDictBase) -> bool:
    """Whether anything is selected. Masks on the ``meta`` device have no values, so select none."""
    chosen = selected(masks)
    return not chosen.is_meta and bool(chosen.any())


def restarted(old: TensorDictBase, new: TensorDictBase, masks: TensorDictBase) -> TensorDictBase:
    """`old`, with the leaves of `new` wherever `masks` select.

    A leaf outside every masked group follows the element of the batch that it belongs to.
    """
    return trees.merged(old, _blend(old, new, masks, selected(masks), decided=False))


def zeroed(state: TensorDictBase, keys: KeyTree, masks: TensorDictBase | None) -> TensorDictBase:
    """`state` with zeros under `keys` wherever `masks` select, or everywhere without masks."""
    zeros = trees.mapped(trees.only(state, keys), zeros_like, state.device)
    return trees.merged(state, zeros) if masks is None else restarted(state, zeros, masks)


def zeros_like(leaf: object) -> object:
    """Zeros for a tensor. Any other leaf has none, and stays."""
    return torch.zeros_like(leaf) if isinstance(leaf, Tensor) else leaf


def _blend(
    old: TensorDictBase,
    new: TensorDictBase,
    masks: TensorDictBase | None,
    mask: Tensor,
    *,
    decided: bool,
) -> TensorDictBase:
    if (stack := next(filter(trees.is_lazy, (new, old, masks)), None)) is not None:
        dim, size = stack.stack_dim, stack.batch_size
        olds, news = trees.members(old, dim, size), trees.members(new, dim, size)
        below = [None] * len(news) if masks is None else trees.members(masks, dim, size)
        own = mask.unbind(dim) if dim < mask.ndim else [mask] * len(news)
        parts = zip(olds, news, below, own, strict=True)
        return trees.lazy_stack([_blend(*part, decided=decided) for part in parts], dim)
    nested = {} if masks is None or decided else trees.entries(masks)
    if masks is not None and RESET in nested:
        mask, decided = any_within(nested[RESET], masks.ndim), True
    before, blended = trees.entries(old), trees.entries(new)
    for name, value in blended.items():
        if name not in before:
            continue
        if trees.is_group(value):
            blended[name] = _blend(before[name], value, nested.get(name), mask, decided=decided)
        else:
            blended[name] = _where(mask, value, before[name])
    return trees.group(blended, new.batch_size, new.device)


def _where(mask: Tensor, new: Any, old: Any) -> Any:
    if isinstance(new, Tensor) and (new.shape == old.shape or mask.is_meta):
        return torch.where(spread_over(mask.to(new.device), new.ndim), new, old)
    if mask.is_meta or mask.all():
        return new
    if not mask.any():
        return old
    return trees.stack_of([*map(_where, mask, new.unbind(0), old.unbind(0))])
