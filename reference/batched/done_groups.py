"""The done groups of a schema, and the ``"_reset"`` mask that each of them takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import RESET, as_key, listed
from vecspec.reference.batched.layout import Group, Layout, Leaf, Place, Stack, rebuilt
from vecspec.reference.batched.masks import any_within, spread_over
from vecspec.reference.batched.schema import Schema

Masks = list[Tensor | None]
"""For each leaf of `DoneGroups.layout`, its mask or None."""


class DoneGroups:
    """A mask for every group that has flags, and one for the root even if it has none."""

    def __init__(self, schema: Schema) -> None:
        def as_mask(leaf: Leaf) -> list[Leaf]:
            if leaf.path[-1] != "done" or leaf.path not in schema.done_paths:
                return []
            return [replace(leaf, place=(*leaf.place[:-1], RESET), dtype=torch.bool)]

        flagged = rebuilt(schema.outcome, as_mask)
        self.layout = _with_root_mask(flagged, ())
        self.leaves = self.layout.leaves()
        places = {leaf.place for leaf in flagged.leaves()}
        self.has_flags = [leaf.place in places for leaf in self.leaves]
        self._paths = {leaf.path for leaf in self.leaves}

        index = {leaf.place[:-1]: i for i, leaf in enumerate(self.leaves)}
        self._below: dict[int | None, list[int]] = {i: [] for i in (None, *index.values())}
        for place, i in index.items():
            above = (index.get(place[:depth]) for depth in reversed(range(len(place))))
            self._below[next((j for j in above if j is not None), None)].append(i)
        self.deciding = self._outermost(None)
        """The groups whose flags end an episode."""

    def read(self, data: TensorDictBase) -> Masks | None:
        """The masks in `data`, checked and spread. None if it has none, or none with values."""
        given = [(path, value) for path, value in trees.leaves(data) if path[-1] == RESET]
        if not given:
            return None
        if stray := [path for path, _ in given if path not in self._paths]:
            raise KeyError(
                f"The mask {as_key(stray[0])!r} belongs to no done group. Masks are expected under "
                f"{listed(self._paths)}."
            )
        found = self.layout.gather(data)
        masks = [_checked(mask, leaf) for mask, leaf in zip(found, self.leaves, strict=True)]
        if missing := self._unmasked(None, masks):
            raise KeyError(
                f"There are masks for {listed(path for path, _ in given)}, but none for "
                f"{', '.join(self.leaves[i].name for i in missing)}. Give one to each of the "
                f"sibling done groups, or a single {RESET!r} at the root."
            )
        if any(mask is not None and mask.is_meta for mask in masks):
            return None
        return self.spread([None if mask is None else mask.cpu() for mask in masks])

    def spread(self, masks: Sequence[Tensor | None]) -> Masks:
        """Give each group below a mask that mask, in place of any of its own."""
        result = list(masks)
        pending = list(self._below[None])
        while pending:
            outer = pending.pop()
            for inner in self._below[outer]:
                pending.append(inner)
                if (mask := result[outer]) is not None:
                    shape = self.leaves[inner].shape
                    mask = any_within(mask, self.leaves[outer].batch_dims)
                    result[inner] = spread_over(mask, len(shape)).expand(shape)
        return result

    def selects_all(self, masks: Masks) -> bool:
        return all((mask := masks[i]) is not None and bool(mask.all()) for i in self.deciding)

    def as_tensordict(self, masks: Masks, device: torch.device | None) -> TensorDictBase:
        """Copies of the masks of the groups that have flags."""
        values = (
            mask.to(device, copy=True).contiguous() if mask is not None and real else None
            for mask, real in zip(masks, self.has_flags, strict=True)
        )
        return self.layout.build(values, device)

    def _outermost(self, outer: int | None) -> list[int]:
        below = self._below[outer]
        return [j for i in below for j in ([i] if self.has_flags[i] else self._outermost(i))]

    def _unmasked(self, outer: int | None, masks: Masks) -> list[int]:
        """The innermost groups that no mask covers."""
        below = [i for i in self._below[outer] if masks[i] is None]
        return [j for i in below for j in (self._unmasked(i, masks) if self._below[i] else [i])]


def _with_root_mask(layout: Layout, place: Place) -> Layout:
    if isinstance(layout, Stack):
        members = (_with_root_mask(part, (*place, i)) for i, part in enumerate(layout.members))
        return replace(layout, members=tuple(members))
    size = layout.batch_size
    root = Leaf((*place, RESET), torch.Size((*size, 1)), torch.bool, len(size))
    return Group(size, tuple(sorted({RESET: root, **dict(layout.entries)}.items())))


def _checked(mask: Any, leaf: Leaf) -> Tensor | None:
    if mask is None:
        return None
    group_size = leaf.shape[: leaf.batch_dims]
    if not isinstance(mask, Tensor) or mask.shape not in (leaf.shape, group_size):
        seen = list(mask.shape) if isinstance(mask, Tensor) else f"a {type(mask).__name__}"
        raise ValueError(
            f"The mask {leaf.name} must have shape {list(leaf.shape)} or {list(group_size)}, "
            f"but got {seen}."
        )
    if mask.dtype != torch.bool:
        raise TypeError(f"The mask {leaf.name} must have dtype torch.bool, but got {mask.dtype}.")
    return spread_over(mask, len(leaf.shape)).expand(leaf.shape)
