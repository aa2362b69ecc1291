"""Between TensorDicts and flat dicts of their leaves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import LazyStackedTensorDict, TensorDict, TensorDictBase

from vecspec.spec.probes.teams import Leaves, Path, Sizes


def to_tensordict(leaves: Mapping[Path, Any], sizes: Sizes, device: Any = None) -> TensorDictBase:
    """Nest arrays or tensors. On the CPU, the result shares their memory."""

    def group(path: Path, size: tuple[int, ...]) -> TensorDictBase:
        size, depth = sizes.get(path, size), len(path)
        names = dict.fromkeys(inner[depth] for inner in leaves if inner[:depth] == path)
        entries: dict[Any, Any] = {
            name: torch.as_tensor(leaves[inner]) if inner in leaves else group(inner, size)
            for name in names
            for inner in [(*path, name)]
        }
        return TensorDict(entries, size, device)

    return group((), ())


def entries(data: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every group and tensor inside a TensorDict that has one shape for each of them."""
    for name, value in data.items():
        if isinstance(value, torch.Tensor | TensorDictBase):
            yield (*path, name), value
        if isinstance(value, TensorDictBase):
            yield from entries(value, (*path, name))


def groups(data: TensorDictBase) -> Iterator[tuple[Path, TensorDictBase]]:
    return ((path, value) for path, value in entries(data) if isinstance(value, TensorDictBase))


def tensors(data: Any, path: Path = ()) -> Iterator[tuple[Path, torch.Tensor]]:
    """Every tensor as it is stored, in order of key. A lazy stack yields those of each member."""
    if isinstance(data, LazyStackedTensorDict):
        for member in data.tensordicts:
            yield from tensors(member, path)
    elif isinstance(data, TensorDictBase):
        for name, value in sorted(data.items(), key=lambda item: str(item[0])):
            yield from tensors(value, (*path, str(name)))
    elif isinstance(data, torch.Tensor):
        yield path, data


def to_array(tensor: torch.Tensor) -> NDArray[Any]:
    """A copy on the host. A tensor on the `meta` device has no values, and reads as zeros."""
    known = torch.zeros_like(tensor, device="cpu") if tensor.is_meta else tensor
    return np.array(known.numpy(force=True))


def by_row(data: TensorDictBase) -> list[Leaves]:
    """Copies of the leaves of each row."""
    return [
        {path: to_array(leaf) for path, leaf in entries(row) if isinstance(leaf, torch.Tensor)}
        for row in data.unbind(0)
    ]
