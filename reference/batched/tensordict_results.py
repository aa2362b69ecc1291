"""Checks what a TensorDict env returns against its layout, and completes its flags."""

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import listed
from vecspec.reference.batched.layout import Layout, Leaf, Place
from vecspec.reference.batched.schema import Schema, conformed
from vecspec.reference.batched.streams import CPU


class ResultReader:
    def __init__(self, layout: Layout, schema: Schema, valueless: bool) -> None:
        self.layout, self.leaves, self._valueless = layout, layout.leaves(), valueless
        self.flags: dict[Place, dict[str, int]] = {}
        for index, leaf in enumerate(self.leaves):
            if leaf.path in schema.done_paths:
                self.flags.setdefault(leaf.place[:-1], {})[leaf.path[-1]] = index
        self._is_flag = [leaf.path in schema.done_paths for leaf in self.leaves]

    def read(self, data: Any, call: str, old: Sequence[Tensor] | None = None) -> list[Tensor]:
        """A value for each leaf. One that is missing is an error, unless it has an `old` one."""
        if not trees.is_group(data):
            where = ' with its results under "next"' if call == "step" else ""
            raise TypeError(f"{call}() must return a TensorDict{where}, but got {data!r:.80}")
        values = self.layout.gather(data)
        for index, (leaf, value) in enumerate(zip(self.leaves, values, strict=True)):
            if value is not None:
                values[index] = self._checked(value, leaf)
            elif self._is_flag[index]:
                continue
            elif old is not None:
                values[index] = old[index]
            else:
                raise missing_result(leaf, data, call)
        for group in self.flags.values():
            self._complete(group, values)
        return values

    def _checked(self, value: Any, leaf: Leaf) -> Tensor:
        tensor = conformed(value, leaf, "result")
        if not tensor.is_meta:
            return tensor
        if not self._valueless:
            raise ValueError(
                f"The result {leaf.name} is on the meta device, so it has no value to move to the "
                "batch's device. Pass device='meta'"
            )
        return torch.zeros_like(tensor, device=CPU)

    def _complete(self, group: dict[str, int], values: list[Any]) -> None:
        """Make "done" the union of the flags. A bare "done" means that the episode terminated."""
        done = self.leaves[group["done"]]
        given = {name: values[i].bool() for name, i in group.items() if values[i] is not None}
        flags = iter(given.values())
        union = next(flags) if given else torch.zeros(done.shape, dtype=torch.bool)
        for flag in flags:
            union = union | flag
        for name, index in group.items():
            dtype = self.leaves[index].dtype
            if name == "done":
                values[index] = union.to(dtype)
            elif name == "terminated" and name not in given:
                values[index] = (union & ~given.get("truncated", union & False)).to(dtype)
            elif name not in given:
                values[index] = torch.zeros_like(union, dtype=dtype)


def missing_result(leaf: Leaf, data: TensorDictBase, call: str) -> KeyError:
    keys = listed(path for path, _ in trees.leaves(data))
    return KeyError(f"{call}() returned {keys}, but {leaf.name} is expected too")
