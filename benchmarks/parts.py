"""The measurements. Each returns plain data, and rates are env steps per second."""

from __future__ import annotations

import statistics
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from contenders import CONTENDERS, ENVPOOL, GYM_FACE, PEERS, gym_vector_env, torchrl_env
from footprint import in_fresh_interpreter
from overlap import slow_policy, slow_resets
from timing import medians, repeating
from vecspec import reference
from vecspec.reference.engine.placement import usable_cores
from workloads import WORKLOADS, Workload

ROWS = 16
CARTPOLE = WORKLOADS["cartpole"]


@dataclass(frozen=True)
class Settings:
    workloads: list[Workload]
    rounds: int
    seconds: float


def throughput(settings: Settings) -> dict[str, Any]:
    """Every contender on every workload."""
    results = {}
    for workload in settings.workloads:
        with ExitStack() as stack:
            trials = {}
            for name, build in CONTENDERS.items():
                if name == ENVPOOL and workload.envpool is None:
                    continue
                try:
                    trials[name] = build(workload, ROWS, stack)
                except ModuleNotFoundError as error:
                    print(f"  {name} is left out of {workload.title}: {error}", file=sys.stderr)
            results[workload.title] = medians(trials, settings.rounds, settings.seconds)
    return results


def placement(settings: Settings) -> dict[str, Any]:
    """`num_workers="auto"` beside the explicit choices, from 1 row to 256."""
    cores = usable_cores()
    results: dict[str, Any] = {}
    for workload in settings.workloads:
        for rows in (1, 2, 4, 16, 64, 256):
            if rows > workload.most_rows:
                break
            # One worker does what the caller would, plus signalling, so it is never the best.
            counts = sorted({min(count, rows) for count in (2, cores // 2, cores)} - {0, 1})
            with ExitStack() as stack:
                trials = {
                    str(count): gym_vector_env(workload, rows, stack, count)
                    for count in ("auto", 0, *counts)
                }
                rates = medians(trials, settings.rounds, settings.seconds / 4)
            results.setdefault(workload.title, {})[str(rows)] = rates
    return results


def crowding(settings: Settings) -> dict[str, Any]:
    """CartPole with too many workers, and with a process beside it that keeps one core busy."""
    cores = usable_cores()
    with ExitStack() as stack:
        trials = {name: PEERS[name](CARTPOLE, ROWS, stack) for name in PEERS if "Gymnasium" in name}
        for count in ("auto", 0, cores, 4 * cores):
            trials[f"num_workers={count}"] = gym_vector_env(CARTPOLE, ROWS, stack, count)
        alone = medians(trials, settings.rounds, settings.seconds / 2)
        neighbour = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
        stack.callback(neighbour.kill)
        return {"alone": alone, "busy": medians(trials, settings.rounds, settings.seconds / 2)}


def overlap(settings: Settings) -> dict[str, Any]:
    """`send` and `recv` beside lockstep. A trial spans several episodes, so there are fewer."""
    plan = ROWS, max(settings.rounds // 12, 1), 30 * settings.seconds
    return {"slow resets": slow_resets(*plan), "Breakout, slow policy": slow_policy(*plan)}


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
    return medians(trials, settings.rounds, settings.seconds)


def collector(settings: Settings) -> dict[str, Any]:
    """Each library's collector on its own batched CartPole, with its random policy."""
    from torchrl import collectors

    theirs = getattr(collectors, "Collector", None) or collectors.SyncDataCollector
    frames = 32 * ROWS
    with ExitStack() as stack:
        built = {}
        for kind in ("Serial", "Parallel"):
            peer = theirs(torchrl_env(f"{kind}Env", CARTPOLE, ROWS), frames_per_batch=frames)
            stack.callback(peer.shutdown)
            built[f"TorchRL {kind}"] = peer
        env = stack.enter_context(reference.BatchedEnv([CARTPOLE.make] * ROWS, num_workers="auto"))
        built["vecspec"] = reference.Collector(env, frames_per_batch=frames)
        trials = {name: repeating(iter(each).__next__, frames) for name, each in built.items()}
        return medians(trials, settings.rounds, settings.seconds)


def scaling(settings: Settings) -> dict[str, Any]:
    """CartPole's time and memory as the batch grows."""
    widths = (16, 160, 1600)
    with ExitStack() as stack:
        trials = {str(rows): CONTENDERS[GYM_FACE](CARTPOLE, rows, stack) for rows in widths}
        rates = medians(trials, settings.rounds, settings.seconds)
    return {
        rows: {"rate": rate, "mib": in_fresh_interpreter("start", int(rows))["mib"]}
        for rows, rate in rates.items()
    }


def footprint(settings: Settings) -> dict[str, Any]:
    """Sixteen CartPole rows on two workers: their start, and a million env steps."""
    starts = [in_fresh_interpreter("start", ROWS) for _ in range(min(settings.rounds, 5))]
    return {
        "seconds": statistics.median(start["seconds"] for start in starts),
        "mib": statistics.median(start["mib"] for start in starts),
        "torch": any(start["torch"] for start in starts),
        "mib_after": in_fresh_interpreter("long_run", ROWS),
    }


PARTS: dict[str, Callable[[Settings], dict[str, Any]]] = {
    part.__name__: part
    for part in (throughput, placement, crowding, overlap, step_mdp, collector, scaling, footprint)
}
