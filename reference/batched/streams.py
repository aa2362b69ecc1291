"""The seam between the order of transfers and torch's CUDA streams and events.

Every call into ``torch.cuda`` that moves data is in this file, and none of the reasoning about
order is. The tests put a simulated device behind the same protocol.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

CPU = torch.device("cpu")


class Streams(Protocol):
    """An asynchronous device. Work on one stream runs in order, at some later time."""

    def current(self) -> Any:
        """The stream on which the caller's own work runs."""

    def side(self) -> Any:
        """The stream for copies to and from the host."""

    def holds(self, tensor: Tensor) -> bool:
        """Whether `tensor` is on this device."""

    def pinned(self, nbytes: int) -> Tensor:
        """Host bytes that the device can copy to and from while the host goes on."""

    def empty(self, shape: Sequence[int], dtype: torch.dtype, stream: Any) -> Tensor:
        """Device memory. Once it is freed, later work on `stream` may reuse it at once."""

    def copy(self, target: Tensor, source: Tensor, stream: Any) -> None:
        """Queue a copy on `stream` and return."""

    def record(self, stream: Any) -> Any:
        """An event that happens when all that is now queued on `stream` has run."""

    def stream_wait(self, stream: Any, event: Any) -> None:
        """Hold back later work on `stream` until `event`. The host goes on."""

    def host_wait(self, event: Any) -> None:
        """Block until `event`."""

    def keep(self, tensor: Tensor, stream: Any) -> None:
        """Delay the reuse of `tensor`'s memory until `stream` is done with it."""


class CudaStreams:
    """`Streams` on one GPU."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._side = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    def current(self) -> torch.cuda.Stream:
        return torch.cuda.current_stream(self._device)

    def side(self) -> torch.cuda.Stream:
        return self._side

    def holds(self, tensor: Tensor) -> bool:
        return tensor.device == self._device

    def pinned(self, nbytes: int) -> Tensor:
        with torch.cuda.device(self._device):  # or pinning would start a context on cuda:0
            return torch.empty(nbytes, dtype=torch.uint8, device=CPU, pin_memory=True)

    def empty(self, shape: Sequence[int], dtype: torch.dtype, stream: torch.cuda.Stream) -> Tensor:
        with torch.cuda.stream(stream):
            return torch.empty(shape, dtype=dtype, device=self._device)

    def copy(self, target: Tensor, source: Tensor, stream: torch.cuda.Stream) -> None:
        with torch.cuda.stream(stream):
            target.copy_(source, non_blocking=True)

    def record(self, stream: torch.cuda.Stream) -> torch.cuda.Event:
        event = torch.cuda.Event()  # type: ignore[no-untyped-call]
        event.record(stream)
        return event

    def stream_wait(self, stream: torch.cuda.Stream, event: torch.cuda.Event) -> None:
        stream.wait_event(event)

    def host_wait(self, event: torch.cuda.Event) -> None:
        event.synchronize()

    def keep(self, tensor: Tensor, stream: torch.cuda.Stream) -> None:
        tensor.record_stream(stream)


def streams_for(device: torch.device) -> Streams | None:
    """The device's streams, or None where a plain blocking copy is the right transfer."""
    return CudaStreams(device) if device.type == "cuda" else None


def usable_device(wanted: torch.device | str | int) -> torch.device:
    """`wanted` as its tensors will report it, so ``cuda`` becomes the current ``cuda:N``."""
    device = torch.device("cuda", wanted) if isinstance(wanted, int) else torch.device(wanted)
    if device.type == "cuda":
        if not torch.cuda.is_available():
            raise RuntimeError(
                f"device='{device}' was asked for, but torch {torch.__version__} finds no usable "
                "CUDA device. Use device='cpu', or a CUDA build of torch on a machine with a GPU."
            )
        index = torch.cuda.current_device() if device.index is None else device.index
        if index >= (count := torch.cuda.device_count()):
            raise RuntimeError(
                f"device='{device}' does not exist: this machine has {count} CUDA device(s), "
                f"so the highest index is {count - 1}."
            )
        return torch.device("cuda", index)
    if device.type == "cpu" and device.index:
        raise RuntimeError(f"device='{device}' does not exist. Use device='cpu'.")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise RuntimeError(f"device='{device}' cannot be used here: {reason}") from error
