"""Which processes a subject has started."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

import psutil

# Python starts these once for a whole program, and no subject can stop them.
_SERVICES = ("multiprocessing.resource_tracker", "multiprocessing.forkserver", "torch_shm_manager")
services: set[int] = set()
"""The ids of such processes that were forked, and so cannot be told by their command line."""


def descendants() -> set[int]:
    """The ids of the live processes below this one."""
    found, me = set(), psutil.Process()
    for child in me.children(recursive=True):
        with suppress(psutil.Error):
            command = " ".join(child.cmdline())
            # A fork server's children carry its command line.
            service = any(name in command for name in _SERVICES) and child.ppid() == me.pid
            if child.status() != psutil.STATUS_ZOMBIE and not service:
                found.add(child.pid)
    return found - services


def survivors(before: set[int], patience: float = 4.0) -> set[int]:
    """The processes started since `before` that do not end by themselves."""
    deadline = time.monotonic() + patience
    while (left := descendants() - before) and time.monotonic() < deadline:
        time.sleep(0.05)
    return left


def own_time() -> float:
    """A clock that stands still while other programs keep this thread from running."""
    with suppress(OSError, IndexError, ValueError):
        waited = int(Path("/proc/thread-self/schedstat").read_text().split()[1])
        return time.monotonic() - waited / 1e9
    return time.monotonic()
