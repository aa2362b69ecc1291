"""Which processes a subject has started, and how they are ended."""

from __future__ import annotations

import signal
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

FORK_SERVER = "multiprocessing.forkserver"
# Python starts these once for a whole program, and no subject can stop them.
_SERVICES = ("multiprocessing.resource_tracker", FORK_SERVER, "torch_shm_manager")


def family(pid: int | None = None) -> dict[int, psutil.Process]:
    """The live processes below one, or below this one."""
    with suppress(psutil.Error):
        return {p.pid: p for p in psutil.Process(pid).children(recursive=True) if _runs(p)}
    return {}


def _runs(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


def service(process: psutil.Process) -> str | None:
    """Which of Python's own services a process is."""
    with suppress(psutil.Error):
        # A fork server's children carry its command line.
        if (words := process.cmdline()) != psutil.Process(process.ppid()).cmdline():
            return next((name for name in _SERVICES if name in " ".join(words)), None)
    return None


def descendants() -> set[int]:
    """The ids of the live processes below this one, but for Python's own services."""
    return {pid for pid, process in family().items() if not service(process)}


def survivors(before: set[int], patience: float = 4.0) -> set[int]:
    """The processes started since `before` that do not end by themselves."""
    # Pauses are counted, since a clock would run on while the whole check is suspended.
    while (left := descendants() - before) and patience > 0:
        time.sleep(0.05)
        patience -= 0.05
    return left


def end_family(spared: Collection[int] = ()) -> None:
    """End the processes below this one."""
    # A resource tracker ignores the request, and removes shared memory once the others are gone.
    for ending in (psutil.Process.terminate, *[psutil.Process.kill] * 3):
        left = [process for pid, process in family().items() if pid not in spared]
        if not left:
            return
        for process in left:
            with suppress(psutil.Error):
                ending(process)
        deadline = time.monotonic() + 0.5
        while any(map(_runs, left)) and time.monotonic() < deadline:
            time.sleep(0.005)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"ended the process with exit code {code}"
    with suppress(ValueError):
        return f"crashed the process with {signal.Signals(-code).name}"
    return f"crashed the process with signal {-code}"


def cores() -> int:
    me = psutil.Process()
    return len(me.cpu_affinity()) if hasattr(me, "cpu_affinity") else psutil.cpu_count() or 1


def own_time() -> float:
    """A clock that stands still while other programs keep this thread from running."""
    with suppress(OSError, IndexError, ValueError):
        waited = int(Path("/proc/thread-self/schedstat").read_text().split()[1])
        return time.monotonic() - waited / 1e9
    return time.monotonic()
