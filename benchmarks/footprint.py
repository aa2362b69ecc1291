"""Start-up time and memory. Each is measured in an interpreter of its own, without torch."""

from __future__ import annotations

import json
import subprocess
import sys
from functools import partial
from time import perf_counter
from typing import Any

import psutil

MIB = 2**20


def in_fresh_interpreter(name: str, rows: int) -> dict[str, Any]:
    """Run one of this file's measurements."""
    done = subprocess.run(
        [sys.executable, __file__, name, str(rows)], stdout=subprocess.PIPE, check=True
    )
    return dict(json.loads(done.stdout))


def _resident_mib() -> float:
    """Add up this process and its workers, which counts the pages that they share for each."""
    family = [psutil.Process(), *psutil.Process().children()]
    return float(sum(process.memory_info().rss for process in family) / MIB)


def _started(rows: int) -> Any:
    import gymnasium

    from vecspec.reference import GymVectorEnv

    env_fns = [partial(gymnasium.make, "CartPole-v1")] * rows
    env = GymVectorEnv(env_fns, num_workers=2, autoreset_mode="SameStep")
    env.reset(seed=0)
    env.step(env.action_space.sample())
    return env


def start(rows: int) -> dict[str, Any]:
    began = perf_counter()
    with _started(rows):
        seconds = perf_counter() - began
        return {"seconds": seconds, "mib": _resident_mib(), "torch": "torch" in sys.modules}


def long_run(rows: int) -> dict[str, Any]:
    mib = {}
    with _started(rows) as env:
        actions = env.action_space.sample()
        for tenth in range(1, 11):
            for _ in range(100_000 // rows):
                env.step(actions)
            mib[str(tenth * 100_000)] = _resident_mib()
    return mib


if __name__ == "__main__":
    print(json.dumps({"start": start, "long_run": long_run}[sys.argv[1]](int(sys.argv[2]))))
