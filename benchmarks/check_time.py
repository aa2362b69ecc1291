"""How long `vecspec check` takes, from start to exit.

With `--beside PYTHON`, the vecspec of that interpreter checks each target too.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve()
NUMPY_LOOP = f"{HERE.parents[1] / 'tests/gallery/loops/correct.py'}:masks_restarts"
TARGETS = {
    "reference/in-process-same-step": (),
    "reference/batched-in-process": (),
    "gymnasium-sync/same-step": (),
    f"{HERE}:half_cheetahs": ("--num-envs", "16", "--edition", "1"),
    NUMPY_LOOP: (),
    "gymnax": (),
    "brax": (),
    "mjlab": (),
}
BUDGET = 30.0
OWN_BUDGETS = {
    f"{HERE}:half_cheetahs": 120.0,
    NUMPY_LOOP: 5.0,
    "gymnax": 60.0,
    "brax": 180.0,
    "mjlab": 600.0,
}
"""A library's target is timed only where it is installed."""
NEW_KINDS = (NUMPY_LOOP, "gymnax", "brax", "mjlab")
"""The first release checks none of these."""


def half_cheetahs(num_envs: int) -> Any:
    """A closed subject whose episodes take 1,000 steps."""
    import envpool

    return envpool.make("HalfCheetah-v5", "gymnasium", num_envs=num_envs, num_threads=1)


def seconds(python: str, target: str) -> tuple[float, float]:
    """On the clock, and of the CPU in all of the check's processes."""
    with tempfile.TemporaryDirectory() as folder:
        started, used = time.perf_counter(), sum(os.times()[2:4])
        command = [python, "-m", "vecspec.conformance", "check", target, *TARGETS[target]]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode not in (0, 1):
            raise SystemExit(done.stderr or done.stdout)
        return time.perf_counter() - started, sum(os.times()[2:4]) - used


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only the targets whose name contains this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--beside", metavar="PYTHON", help="an interpreter with another release")
    options = parser.parse_args()
    pythons = [sys.executable, *filter(None, [options.beside])]
    too_slow = False
    for target in (target for target in TARGETS if options.k in target):
        if target.isidentifier() and not importlib.util.find_spec(target):
            continue
        able = pythons[:1] if target in NEW_KINDS else pythons
        rounds = [[seconds(python, target) for python in able] for _ in range(options.rounds)]
        (clock, cpu), *others = (
            map(statistics.median, zip(*one, strict=True)) for one in zip(*rounds, strict=True)
        )
        ratios = "".join(f", {cpu / theirs:.2f} of {theirs:.1f}" for _, theirs in others)
        print(f"{target.rpartition(':')[2]:<34}{clock:6.1f} s, CPU {cpu:.1f} s{ratios}")
        too_slow |= clock >= OWN_BUDGETS.get(target, BUDGET)
    return int(too_slow)


if __name__ == "__main__":
    raise SystemExit(main())
