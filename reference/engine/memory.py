"""Lays arrays out in one block of memory, and shares that block between processes."""

from __future__ import annotations

import ctypes
import errno
import math
import mmap
import os
import tempfile
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

INPUTS = "inputs"
OUTPUTS = "outputs"
SHARED_MEMORY = "/dev/shm"
CACHE_LINE = 64
_MAP_FIXED = 0x10


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


@dataclass(frozen=True)
class Field:
    """One array of a block. The fields of one region lie next to each other."""

    name: Hashable
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    region: str = OUTPUTS

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Layout:
    """Where each field lies. Regions start on a page, and fields on a cache line."""

    def __init__(self, fields: Iterable[Field]) -> None:
        self.fields = {field.name: field for field in fields}
        self.offsets: dict[Hashable, int] = {}
        self.regions: dict[str, slice] = {}
        end = 0
        for region in dict.fromkeys(field.region for field in self.fields.values()):
            start = end = round_up(end, mmap.PAGESIZE)
            for field in self.fields.values():
                if field.region == region:
                    self.offsets[field.name] = end
                    end += round_up(field.nbytes, CACHE_LINE)
            self.regions[region] = slice(start, end)
        self.nbytes = round_up(max(end, 1), mmap.PAGESIZE)


class Buffers:
    """The arrays of a layout, as views of one block that starts out zeroed."""

    def __init__(self, layout: Layout, block: mmap.mmap) -> None:
        self.layout = layout
        self.bytes: NDArray[np.uint8] = np.frombuffer(block, np.uint8)
        self._views = {name: self._view(name) for name in layout.fields}

    def __getitem__(self, name: Hashable) -> NDArray[Any]:
        """The view of one field."""
        return self._views[name]

    def _view(self, name: Hashable) -> NDArray[Any]:
        field, start = self.layout.fields[name], self.layout.offsets[name]
        # An unpickled dtype is a copy, and NumPy's quick paths know only its own object.
        dtype = field.dtype.type if field.dtype.isnative else field.dtype
        return self.bytes[start : start + field.nbytes].view(dtype).reshape(field.shape)


class SharedFile:
    """A file without a name, which the system frees when its last process ends, however it ends."""

    def __init__(self, descriptor: int, folder: str = "") -> None:
        self.descriptor = descriptor
        self._folder = folder
        self._blocks: list[mmap.mmap] = []

    @classmethod
    def create(cls, folder: str | os.PathLike[str] | None) -> SharedFile:
        """Make an empty file in `folder`, by default in shared memory."""
        if folder is None:
            folder = SHARED_MEMORY if os.path.isdir(SHARED_MEMORY) else tempfile.gettempdir()
        try:
            with tempfile.TemporaryFile(prefix="vecspec-", dir=folder) as file:
                return cls(os.dup(file.fileno()), os.fspath(folder))
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot create the buffers in {os.fspath(folder)}: {error.strerror}. "
                "Pass buffer_dir= a folder that exists and can be written to",
            ) from None

    def reserve(self, size: int) -> None:
        """Claim every page now: touching a page that the system cannot supply is a bus error."""
        usage = os.fstatvfs(self.descriptor)
        free = usage.f_bavail * usage.f_frsize
        missing = size - os.fstat(self.descriptor).st_size
        try:
            # A file system without a limit reports no blocks at all.
            if usage.f_blocks and missing > free:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self.descriptor, 0, size)
            else:
                os.ftruncate(self.descriptor, size)
        except OSError as error:
            raise OSError(
                error.errno,
                f"the rows need {size / 2**20:.1f} MiB ({size} bytes) of shared memory, but "
                f"{self._folder} has {free / 2**20:.1f} MiB free ({error.strerror}). Enlarge it "
                "(docker run --shm-size=...), pass buffer_dir= a folder with room, or pass "
                "num_workers=0",
            ) from None

    def map(self, offset: int, size: int) -> mmap.mmap:
        """Map part of the file.

        Python's own file mapping cannot be closed while an array views it, and any stored
        traceback may hold such an array. So Python owns only the addresses, and the file is laid
        over them, where `close` can always take it away again.
        """
        block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        _overlay(block, mmap.MAP_SHARED, self.descriptor, offset)
        self._blocks.append(block)
        return block

    def close(self) -> None:
        """Free the file. Arrays that still view it stay valid, and read zero."""
        while self._blocks:
            _overlay(self._blocks.pop(), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
        os.close(self.descriptor)


def private_block(size: int) -> mmap.mmap:
    """Make a page-aligned block that no other process sees, not even a fork."""
    return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)


def _overlay(block: mmap.mmap, flags: int, descriptor: int, offset: int) -> None:
    system_mmap = ctypes.CDLL(None, use_errno=True).mmap
    system_mmap.restype = ctypes.c_void_p
    address = ctypes.addressof(ctypes.c_char.from_buffer(block))
    mapped = system_mmap(
        ctypes.c_void_p(address),
        ctypes.c_size_t(len(block)),
        mmap.PROT_READ | mmap.PROT_WRITE,
        flags | _MAP_FIXED,
        descriptor,
        ctypes.c_long(offset),
    )
    if mapped != address:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot map {len(block)} bytes of buffers: {os.strerror(code)}")
