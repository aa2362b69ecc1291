"""The measurements. Each returns plain data, and rates are env steps per second."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any

from apart import Build, set_apart
from contenders import ENVPOOL, GYM_FACE, PEERS, ROUND, builds_of, gym_vector_env, torchrl_env
from footprint import in_fresh_interpreter
from overlap import slow_policy, slow_resets
from timing import Rounds, Trial, interleave, repeating
from vecspec import reference
from vecspec.reference.engine.placement import usable_cores
from workloads import WORKLOADS, Workload

ROWS = 16
CARTPOLE = WORKLOADS["cartpole"]


@dataclass(frozen=True)
class Settings:
    workloads: list[Workload]
    contenders: list[str]
    rounds: int
    seconds: float

    def race(self, builds: dict[str, list[Build]], length: float = 1) -> Rounds:
        """Time each contender in a process of its own, in trials of `length` times the usual."""
        with ExitStack() as stack:
            return interleave(set_apart(builds, stack), self.rounds, length * self.seconds)


def _with_workers(workload: Workload, rows: int, count: int | str) -> list[Build]:
    return [partial(gym_vector_env, workload, rows, num_workers=count)]


def throughput(settings: Settings) -> dict[str, Any]:
    """Every contender on every workload."""
    results = {}
    for workload in settings.workloads:
        names = [name for name in settings.contenders if name != ENVPOOL or workload.envpool]
        builds = {name: builds_of(name, workload, ROWS) for name in ROUND if name in names}
        rates = settings.race(builds)
        results[workload.title] = {name: rates[name] for name in names if name in rates}
    return results


def placement(settings: Settings) -> dict[str, Any]:
    """`num_workers="auto"` beside the explicit choices, from 2 rows to 256."""
    cores, settings = usable_cores(), replace(settings, rounds=max(settings.rounds // 2, 1))
    results: dict[str, Any] = {}
    for workload in settings.workloads:
        for rows in (2, 3, 4, 16, 256):
            if rows > workload.most_rows:
                break
            # One worker does what the caller would, plus signalling, so it is never the best.
            counts = sorted({min(count, rows) for count in (2, cores // 2, cores)} - {0, 1})
            builds = {str(n): _with_workers(workload, rows, n) for n in ("auto", 0, *counts)}
            results.setdefault(workload.title, {})[str(rows)] = settings.race(builds, 1 / 4)
    return results


def crowding(settings: Settings) -> dict[str, Any]:
    """CartPole with too many workers, and with a process beside it that keeps one core busy."""
    cores = usable_cores()
    builds = {name: builds_of(name, CARTPOLE, ROWS) for name in PEERS if "Gymnasium" in name}
    for count in ("auto", 0, cores, 4 * cores):
        builds[f"num_workers={count}"] = _with_workers(CARTPOLE, ROWS, count)
    builds["num_workers=auto, context=fork"] = [
        partial(gym_vector_env, CARTPOLE, ROWS, context="fork")
    ]
    with ExitStack() as stack:
        trials = set_apart(builds, stack)
        alone = interleave(trials, settings.rounds, settings.seconds / 2)
        neighbour = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
        stack.callback(neighbour.kill)
        return {"alone": alone, "busy": interleave(trials, settings.rounds, settings.seconds)}


def overlap(settings: Settings) -> dict[str, Any]:
    """`send` and `recv` beside lockstep. A trial spans several episodes, so there are fewer."""
    rounds, seconds = settings.rounds, settings.seconds
    results = {"slow resets": slow_resets(ROWS, max(rounds // 6, 1), 30 * seconds)}
    for size, rates in slow_policy(ROWS, max(rounds // 2, 1), 6 * seconds).items():
        results[f"Breakout, slow policy, `recv({size})`"] = rates
    return results


def step_mdp(settings: Settings) -> dict[str, Any]:
    """Calls per second on a transition whose actions, rewards and flags are nested."""
    import torch
    from tensordict import TensorDict
    from torchrl.envs.utils import step_mdp as theirs

    def state(**agents: Any) -> dict[str, Any]:
        flags = {
            name: torch.zeros(ROWS, 1, dtype=torch.bool)
            for name in ("done", "terminated", "truncated")
        }
        seen = {name: torch.zeros(ROWS, 4, 3) for name in ("position", "velocity")}
        return {"agents": {"observation": seen, **agents}, "state": torch.zeros(ROWS, 8), **flags}

    transition = TensorDict(
        state(action=torch.zeros(ROWS, 4, 2)) | {"next": state(reward=torch.zeros(ROWS, 4, 1))},
        [ROWS],
    )
    keys = {
        "action_keys": [("agents", "action")],
        "reward_keys": [("agents", "reward")],
        "done_keys": ["done", "terminated", "truncated"],
    }
    functions = {"vecspec": reference.step_mdp, "TorchRL": theirs}
    trials = {name: repeating(partial(f, transition, **keys), 1) for name, f in functions.items()}
    return interleave(trials, settings.rounds, settings.seconds)


def _collecting(kind: str | None, stack: ExitStack) -> Trial:
    frames = 32 * ROWS
    if kind is None:
        env = stack.enter_context(reference.BatchedEnv([CARTPOLE.make] * ROWS, num_workers="auto"))
        return repeating(iter(reference.Collector(env, frames_per_batch=frames)).__next__, frames)
    from torchrl import collectors

    theirs = getattr(collectors, "Collector", None) or collectors.SyncDataCollector
    peer = theirs(torchrl_env(f"{kind}Env", CARTPOLE, ROWS), frames_per_batch=frames)
    stack.callback(peer.shutdown)
    return repeating(iter(peer).__next__, frames)


def collector(settings: Settings) -> dict[str, Any]:
    """Each library's collector on its own batched CartPole, with its random policy."""
    kinds = {"TorchRL Serial": "Serial", "TorchRL Parallel": "Parallel", "vecspec": None}
    return settings.race({name: [partial(_collecting, kind)] for name, kind in kinds.items()})


def scaling(settings: Settings) -> dict[str, Any]:
    """CartPole's time and memory as the batch grows."""
    builds = {str(rows): builds_of(GYM_FACE, CARTPOLE, rows) for rows in (16, 160, 1600)}
    return {
        rows: {"rate": median(rates), "mib": in_fresh_interpreter("start", int(rows))["mib"]}
        for rows, rates in settings.race(builds).items()
    }


def footprint(settings: Settings) -> dict[str, Any]:
    """Sixteen CartPole rows on two workers: their start, and a million env steps."""
    starts = [in_fresh_interpreter("start", ROWS) for _ in range(min(settings.rounds, 5))]
    return {
        "seconds": median(start["seconds"] for start in starts),
        "mib": median(start["mib"] for start in starts),
        "torch": any(start["torch"] for start in starts),
        "mib_after": in_fresh_interpreter("long_run", ROWS),
    }


PARTS: dict[str, Callable[[Settings], dict[str, Any]]] = {
    part.__name__: part
    for part in (throughput, placement, crowding, overlap, step_mdp, collector, scaling, footprint)
}
