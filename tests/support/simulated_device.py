"""A device that defers every copy until something waits for it. A test instrument only.

Its memory is a CPU arena, handed out as CUDA's caching allocator does: a freed block is reused at
once on the stream that allocated it, unless `keep` named another stream that is still busy.
"""

import copy
import math
import sys
import weakref
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

ARENA_BYTES = 1 << 20
GARBAGE = 0xAB


@dataclass(eq=False)
class Stream:
    work: list = field(default_factory=list)
    finished: int = 0

    def run_until(self, position):
        while self.finished < min(position, len(self.work)):
            self.finished += 1
            self.work[self.finished - 1]()

    def drain(self):
        self.run_until(len(self.work))


@dataclass(frozen=True)
class Event:
    stream: Stream
    position: int

    def __call__(self):
        self.stream.run_until(self.position)

    def has_happened(self):
        return self.stream.finished >= self.position


class Memory:
    def __init__(self):
        self.arena = np.full(ARENA_BYTES, GARBAGE, np.uint8)
        self.used, self.freed, self.kept = 0, [], {}

    def offset_of(self, tensor):
        start = tensor.untyped_storage().data_ptr() - self.arena.ctypes.data
        within = tensor.storage_offset() * tensor.element_size()
        return start + within if 0 <= start < ARENA_BYTES else None

    def allocate(self, nbytes, stream):
        size = max(64, -(-nbytes // 64) * 64)
        for entry in self.freed:
            start, own_size, own_stream, events = entry
            if (own_size, own_stream) == (size, stream) and all(e.has_happened() for e in events):
                self.freed.remove(entry)
                break
        else:
            start, self.used = self.used, self.used + size
            assert self.used <= ARENA_BYTES
        chunk = self.arena[start : start + size]
        weakref.finalize(chunk, self._free, start, size, stream).atexit = False
        return torch.from_numpy(chunk)[:nbytes]

    def _free(self, start, size, stream):
        events = [Event(user, len(user.work)) for user in self.kept.pop(start, [])]
        self.freed.append((start, size, stream, events))

    def pointer_to(self, tensor):
        """The same bytes without owning them, as a queued kernel sees its arguments."""
        offset = self.offset_of(tensor)
        if offset is None:
            return tensor
        whole = torch.from_numpy(self.arena).view(tensor.dtype)
        return whole.as_strided(tensor.shape, tensor.stride(), offset // tensor.element_size())


class SimulatedDevice:
    """`Streams` for one process. `fault` is a method and the line whose call to it misbehaves."""

    def __init__(self, fault=None):
        self.memory, self.fault = Memory(), fault
        self.stream, self._side = Stream(), Stream()
        self.crossings = []

    def in_another_process(self):
        other = copy.copy(self)
        other.stream, other._side = Stream(), Stream()
        return other

    def current(self):
        return self.stream

    def side(self):
        return self._side

    def holds(self, tensor):
        return self.memory.offset_of(tensor) is not None

    def pinned(self, nbytes):
        return torch.full((nbytes,), GARBAGE, dtype=torch.uint8)

    def empty(self, shape, dtype, stream):
        block = self.memory.allocate(math.prod(shape) * dtype.itemsize, stream)
        return block.view(dtype).view(shape)

    def copy(self, target, source, stream):
        if target.numel() and self.holds(target) != self.holds(source):
            self.crossings.append(stream)
        target, source = self.memory.pointer_to(target), self.memory.pointer_to(source)
        stream.work.append(lambda: target.copy_(source))

    def record(self, stream):
        return Event(stream, len(stream.work) - self._is_faulty("record"))

    def stream_wait(self, stream, event):
        if not self._is_faulty("stream_wait"):
            stream.work.append(event)

    def host_wait(self, event):
        if not self._is_faulty("host_wait"):
            event()

    def keep(self, tensor, stream):
        if not self._is_faulty("keep"):
            self.memory.kept.setdefault(self.memory.offset_of(tensor), []).append(stream)

    def compute(self, value):
        """A tensor that holds `value` once the current stream has got that far."""
        result = self.empty(value.shape, value.dtype, self.stream)
        target = self.memory.pointer_to(result)
        self.stream.work.append(lambda: target.copy_(value))
        return result

    def _is_faulty(self, method):
        return self.fault == (method, sys._getframe(2).f_lineno)


class InStreamOrder(TorchFunctionMode):
    """Makes ordinary torch calls on the device's tensors see the current stream's earlier work."""

    _ONLY_DESCRIBE = (
        "__get__",
        "untyped_storage",
        "storage_offset",
        "numel",
        "stride",
        "element_size",
        "view",
    )

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_function__(self, function, types, args=(), kwargs=None):
        flat = [it for arg in args for it in (arg if isinstance(arg, list | tuple) else [arg])]
        if function.__name__ not in self._ONLY_DESCRIBE and any(
            isinstance(it, torch.Tensor) and self.device.holds(it) for it in flat
        ):
            self.device.stream.drain()
        return function(*args, **(kwargs or {}))
