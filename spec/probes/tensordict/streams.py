"""What the device clauses need from a GPU's streams."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from vecspec.spec.verdicts import NotRun

_HOLD_CYCLES = 100_000_000  # some 50 ms, which is far longer than a step of the probes


class Streams:
    """The current stream of a device. On the CPU, every copy is complete when it returns."""

    def __init__(self, device: str) -> None:
        self.device = device

    def has(self, tensor: torch.Tensor) -> bool:
        return str(tensor.device) == self.device

    def hold(self) -> None:
        """Keep the stream busy, so that what is queued next is still waiting after a call."""

    def copy(self, target: torch.Tensor, source: torch.Tensor) -> None:
        """Queue a copy between two tensors on one device."""
        target.copy_(source, non_blocking=True)

    def drain(self) -> None:
        """Wait for everything that is queued."""

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Make a stream other than the default one current."""
        yield

    def late(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        """Copies that hold zeros until the stream gets to them. The sources are on the device."""
        copies = [torch.zeros_like(tensor) for tensor in tensors]
        self.hold()
        for target, source in zip(copies, tensors, strict=True):
            self.copy(target, source)
        return copies


class CudaStreams(Streams):
    def __init__(self) -> None:
        super().__init__(f"cuda:{torch.cuda.current_device()}")

    def hold(self) -> None:
        torch.cuda._sleep(_HOLD_CYCLES)  # type: ignore[no-untyped-call]

    def drain(self) -> None:
        torch.cuda.synchronize()

    @contextmanager
    def aside(self) -> Iterator[None]:
        side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            yield


def gpu(asked_for: str) -> Streams:
    """The streams of the GPU, if the check was asked to run on one."""
    if not asked_for.startswith("cuda"):
        raise NotRun("needs CUDA: pass --device cuda on a machine with a GPU")
    return CudaStreams()
