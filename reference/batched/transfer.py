"""The order in which data moves between the rows' buffers and the batch's device.

A link has three duties. `deliver` makes the caller's own copies of buffers, `collect` fills
buffers from the caller's tensors, and `release` returns once the rows may use the buffers again.
No link waits for a whole device, only for its own events.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any, Protocol

import torch
from torch import Tensor

from vecspec.reference.batched import streams as seam
from vecspec.reference.batched.streams import CPU, Streams

_ALIGNMENT = 64
# From this many elements torch copies with a thread pool, which then spins on the workers' cores.
_THREADED_COPY = 32768


class Link(Protocol):
    def deliver(self, buffers: Sequence[Tensor]) -> list[Tensor]:
        """Fresh copies of `buffers` on the batch's device, ready for the current stream."""

    def collect(self, buffers: Sequence[Tensor], values: Sequence[Tensor]) -> None:
        """Copy each value, from any device, into the buffer of its shape and dtype."""

    def release(self) -> None:
        """Return when no copy to or from the buffers is in flight."""


def link_between(buffers: torch.device, batch: torch.device) -> Link:
    if (streams := seam.streams_for(buffers)) is not None:
        return ResidentLink(streams, batch)
    if (streams := seam.streams_for(batch)) is not None:
        return StagedLink(streams)
    return DirectLink(batch)


class DirectLink:
    """Blocking copies. From CPU to CPU this is one memcpy for each leaf and nothing else."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def deliver(self, buffers: Sequence[Tensor]) -> list[Tensor]:
        if self._device != CPU:
            return [buffer.to(self._device, copy=True) for buffer in buffers]
        return [_host_clone(buffer) for buffer in buffers]

    def collect(self, buffers: Sequence[Tensor], values: Sequence[Tensor]) -> None:
        for buffer, value in zip(buffers, values, strict=True):
            buffer.copy_(value)

    def release(self) -> None:
        pass


class StagedLink:
    """Buffers on the host, the batch on a device: one copy each way, through pinned memory.

    The rows' buffers are only touched by the host, so the rows never wait for the device.
    """

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._outgoing = _Staging(streams)
        self._incoming = _Staging(streams)
        self._uploaded: Any = None

    def deliver(self, buffers: Sequence[Tensor]) -> list[Tensor]:
        streams = self._streams
        if self._uploaded is not None:
            # The last upload reads the staging memory. It has had a whole step in which to end.
            streams.host_wait(self._uploaded)
        staging = self._outgoing.room_for(buffers)
        for slot, buffer in zip(_slots(staging, buffers), buffers, strict=True):
            _host_copy(slot, buffer)

        side, current = streams.side(), streams.current()
        block = streams.empty(staging.shape, torch.uint8, side)
        streams.copy(block, staging, side)
        self._uploaded = streams.record(side)
        streams.stream_wait(current, self._uploaded)
        streams.keep(block, current)
        # Views of one block would share autograd's version counter, and could not be saved.
        return _device_clones(streams, _slots(block, buffers))

    def collect(self, buffers: Sequence[Tensor], values: Sequence[Tensor]) -> None:
        away = [value for value in values if self._streams.holds(value)]
        fetched = iter(_download(self._streams, self._incoming, away) if away else ())
        for buffer, value in zip(buffers, values, strict=True):
            buffer.copy_(next(fetched) if self._streams.holds(value) else value)

    def release(self) -> None:
        pass


class ResidentLink:
    """Buffers on the rows' own device, where other processes use them on streams of their own."""

    def __init__(self, streams: Streams, batch: torch.device) -> None:
        self._streams = streams
        self._batch = batch
        self._to_host = seam.streams_for(batch) is None
        self._incoming = _Staging(streams)
        self._staged = StagedLink(streams)
        self._in_flight: list[Any] = []

    def deliver(self, buffers: Sequence[Tensor]) -> list[Tensor]:
        streams = self._streams
        if self._to_host:
            return DirectLink(self._batch).deliver(_download(streams, self._incoming, buffers))
        copies = _device_clones(streams, buffers)
        self._in_flight.append(streams.record(streams.current()))
        # Between two GPUs, torch itself orders the copy after both current streams.
        return [copy.to(self._batch) for copy in copies]

    def collect(self, buffers: Sequence[Tensor], values: Sequence[Tensor]) -> None:
        streams = self._streams
        current = streams.current()
        on_host = [value.is_cpu and not streams.holds(value) for value in values]
        uploaded = iter(self._staged.deliver([*compress(values, on_host)]) if any(on_host) else ())
        for buffer, value, away in zip(buffers, values, on_host, strict=True):
            streams.copy(buffer, next(uploaded) if away else value, current)
        self._in_flight.append(streams.record(current))

    def release(self) -> None:
        # The caller may have changed streams between calls, so the last event does not cover all.
        while self._in_flight:
            self._streams.host_wait(self._in_flight[-1])
            self._in_flight.pop()


class _Staging:
    """Pinned memory that grows to the largest transfer so far, since pinning is slow."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._bytes: Tensor | None = None

    def room_for(self, tensors: Sequence[Tensor]) -> Tensor:
        nbytes = max(_ALIGNMENT, sum(map(_padded_size, tensors)))
        if self._bytes is None or len(self._bytes) < nbytes:
            with torch.inference_mode(False):  # it must stay writable outside inference mode
                self._bytes = self._streams.pinned(nbytes)
        return self._bytes[:nbytes]


def _download(streams: Streams, incoming: _Staging, values: Sequence[Tensor]) -> list[Tensor]:
    """Views of `values` in the staging memory, valid until its next use."""
    staging = incoming.room_for(values)
    side, current = streams.side(), streams.current()
    block = streams.empty(staging.shape, torch.uint8, current)
    for slot, value in zip(_slots(block, values), values, strict=True):
        streams.copy(slot, value, current)
    streams.stream_wait(side, streams.record(current))
    streams.copy(staging, block, side)
    streams.host_wait(streams.record(side))
    return _slots(staging, values)


def _device_clones(streams: Streams, sources: Sequence[Tensor]) -> list[Tensor]:
    current = streams.current()
    clones = [streams.empty(source.shape, source.dtype, current) for source in sources]
    for clone, source in zip(clones, sources, strict=True):
        streams.copy(clone, source, current)
    return clones


def _padded_size(tensor: Tensor) -> int:
    return -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT


def _slots(block: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Views of a block of bytes, one like each of `tensors`."""
    slots, start = [], 0
    for tensor in tensors:
        slots.append(block[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape))
        start += _padded_size(tensor)
    return slots


def _host_clone(source: Tensor) -> Tensor:
    if source.numel() < _THREADED_COPY:
        return source.clone()
    if not source.is_contiguous():
        return source.contiguous()
    # NumPy's allocator reuses a freed block, where torch's aligned one often faults in new pages.
    return torch.from_numpy(_bytes(source).copy()).view(source.dtype).view(source.shape)


def _host_copy(target: Tensor, source: Tensor) -> None:
    if source.numel() < _THREADED_COPY:
        target.copy_(source)
    else:
        _bytes(target)[...] = _bytes(source.contiguous())


def _bytes(tensor: Tensor) -> Any:
    # Flat first: a last dimension of size 1 may have any stride, and a view as bytes needs 1.
    return tensor.view(-1).view(torch.uint8).numpy()
