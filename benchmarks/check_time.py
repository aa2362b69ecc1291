"""How long `vecspec check` takes on one in-process configuration, from start to exit."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time

TARGETS = (
    "reference/in-process-same-step",
    "reference/batched-in-process",
    "gymnasium-sync/same-step",
)
ROUNDS, BUDGET = 3, 30.0


def seconds(target: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [sys.executable, "-m", "vecspec.conformance", "check", target]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode not in (0, 1):
            raise SystemExit(done.stderr or done.stdout)
        return time.perf_counter() - started


def main() -> int:
    rounds = [[seconds(target) for target in TARGETS] for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for target, median in zip(TARGETS, medians, strict=True):
        print(f"{target:<34}{median:6.1f} s")
    return int(max(medians) >= BUDGET)


if __name__ == "__main__":
    raise SystemExit(main())
