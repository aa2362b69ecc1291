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
        try:
            return _reopen, reduce_tensor(self.tensor)  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            raise _no_sharing(error) from error


def _reopen(rebuild: Callable[..., Tensor], arguments: tuple[Any, ...]) -> DeviceBlock:
    try:
        return DeviceBlock(rebuild(*arguments))
    except RuntimeError as error:
        raise _no_sharing(error) from error


def _no_sharing(cause: RuntimeError) -> RuntimeError:
    return RuntimeError(
        "Rows on a GPU share their buffers with the workers through CUDA IPC, which is not "
        f"available here ({cause}), as under the cudaMallocAsync allocator. Pass num_workers=0, "
        "or build the rows on the CPU and pass device='cuda'."
    )


def _parts(schema: Schema, restarts: bool) -> dict[str, list[Leaf]]:
    layouts = {"inputs": schema.inputs, "outcome": schema.outcome, "state": schema.state}
    parts = {part: layout.leaves() for part, layout in layouts.items()}
    return {**parts, "before": parts["state"] if restarts else []}


def tensor_fields(schema: Schema, restarts: bool) -> list[Field]:
    """The leaves as plain bytes, since NumPy lacks some of torch's dtypes."""
    return [
        Field((part, index), (leaf.shape.numel() * leaf.dtype.itemsize,), np.dtype(np.uint8), part)
        for part, leaves in _parts(schema, restarts).items()
        for index, leaf in enumerate(leaves)
    ]


def tensor_views(
    schema: Schema, memory: Layout, block: Tensor, restarts: bool
) -> list[list[Tensor]]:
    """The buffers of the inputs, the outcome, the state, and with `restarts` the state before."""

    def view(name: tuple[str, int], leaf: Leaf) -> Tensor:
        start = memory.offsets[name]
        return block[start : start + memory.fields[name].nbytes].view(leaf.dtype).view(leaf.shape)

    return [
        [view((part, index), leaf) for index, leaf in enumerate(leaves)]
        for part, leaves in _parts(schema, restarts).items()
    ]
