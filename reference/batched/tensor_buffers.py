"""Where the leaves of TensorDict rows lie in one block of bytes, on the host or on a GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor
from torch.multiprocessing.reductions import reduce_tensor

from vecspec.reference.batched.layout import Leaf
from vecspec.reference.batched.schema import Schema
from vecspec.reference.engine.memory import Field, Layout


@dataclass(frozen=True)
class DeviceBlock:
    """GPU memory that is pickled as a handle, so that a worker sees the very same bytes."""

    tensor: Tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, reduce_tensor(self.tensor)  # type: ignore[no-untyped-call]


def _reopen(rebuild: Callable[..., Tensor], arguments: tuple[Any, ...]) -> DeviceBlock:
    return DeviceBlock(rebuild(*arguments))


def _parts(schema: Schema) -> dict[str, list[Leaf]]:
    layouts = {"inputs": schema.inputs, "outcome": schema.outcome, "state": schema.state}
    return {part: layout.leaves() for part, layout in layouts.items()}


def tensor_fields(schema: Schema) -> list[Field]:
    """The leaves as plain bytes, since NumPy lacks some of torch's dtypes."""
    return [
        Field((part, index), (leaf.shape.numel() * leaf.dtype.itemsize,), np.dtype(np.uint8), part)
        for part, leaves in _parts(schema).items()
        for index, leaf in enumerate(leaves)
    ]


def tensor_views(schema: Schema, memory: Layout, block: Tensor) -> list[list[Tensor]]:
    """The buffers of the inputs, of the outcome and of the state."""

    def view(name: tuple[str, int], leaf: Leaf) -> Tensor:
        start = memory.offsets[name]
        return block[start : start + memory.fields[name].nbytes].view(leaf.dtype).view(leaf.shape)

    return [
        [view((part, index), leaf) for index, leaf in enumerate(leaves)]
        for part, leaves in _parts(schema).items()
    ]
