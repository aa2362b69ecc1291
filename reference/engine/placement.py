"""Decides how many processes step the rows."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

# Below this many light rows to a process, signalling costs about what the split saves.
_LIGHT_ROWS_PER_SLICE = 4
# So many processes are used all the same: that loses microseconds, and wins if the steps are slow.
_FEWEST_SLICES = 3
_HEAVY_CONSTRUCTOR_SECONDS = 0.003
_LIGHT_IMPORT_SECONDS = 0.05


def usable_cores(root: Path = Path("/")) -> int:
    """Count the cores that this process may keep busy, by its affinity and its cgroup quota."""
    return max(1, math.floor(min([_allowed_cores(), *_quotas(root)]) + 0.5))


def may_spin(processes: int, root: Path = Path("/")) -> bool:
    """One process too many can yield its core to another. Under a quota it would use that up."""
    cores = usable_cores(root)
    return processes <= cores + (cores == _allowed_cores())


def _allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _quotas(root: Path) -> list[float]:
    """Read the CPU quota, in cores, of this process's cgroups and all those above them."""
    groups = {Path("/")}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[-1])
            groups.update([group, *group.parents])
    quotas = []
    for group in groups:
        for mount, files in (("", ["cpu.max"]), ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])):
            folder = root.joinpath("sys/fs/cgroup", mount, *group.parts[1:])
            # No limit reads "max" in version 2, and -1 in version 1.
            with suppress(OSError, ValueError):
                quota, period = " ".join((folder / name).read_text() for name in files).split()
                if int(quota) > 0:
                    quotas.append(int(quota) / int(period))
    return quotas


def looks_heavy(env: object, constructor_seconds: float, *, imported: bool) -> bool:
    """Guess whether one row is worth a process. Stepping it to find out would change it.

    `imported` says that the constructor's time includes imports. Envs from `gymnasium.make` count,
    since even CartPole in its wrappers about breaks even.
    """
    allowed = _HEAVY_CONSTRUCTOR_SECONDS + (_LIGHT_IMPORT_SECONDS if imported else 0)
    return constructor_seconds > allowed or bool(getattr(env, "spec", None))


def count_slices(num_rows: int, cores: int, *, heavy: bool) -> int:
    """Choose how many processes share the rows."""
    light = max(num_rows // _LIGHT_ROWS_PER_SLICE, _FEWEST_SLICES)
    most = min(cores, num_rows, num_rows if heavy else light)
    # The largest slice sets the pace, so use no more processes than that size needs.
    return math.ceil(num_rows / math.ceil(num_rows / most))


def split(num_rows: int, slices: int) -> list[range]:
    """Cut the rows into runs that differ in length by at most one, the longer ones first."""
    size, longer = divmod(num_rows, slices)
    edges = [index * size + min(index, longer) for index in range(slices + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]
