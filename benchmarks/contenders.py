"""Each library's vector env, set up to step a workload with same-step autoreset.

Peers get their fastest settings: no copies of what they return, and shared memory where they
have it. Every contender is handed ready-made actions in its own format.
"""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable
from contextlib import ExitStack
from itertools import cycle
from multiprocessing.connection import Connection
from typing import Any

import gymnasium
from gymnasium.vector.utils import iterate

from timing import Trial, repeating
from vecspec import reference
from vecspec.reference.engine.placement import split, usable_cores
from workloads import Workload

# Builds an env with so many rows, and registers its closing on the stack.
Contender = Callable[[Workload, int, ExitStack], Trial]


def gym_trial(env: Any, workload: Workload, rows: int, stack: ExitStack) -> Trial:
    stack.callback(env.close)
    env.reset(seed=0)
    actions = cycle(workload.actions(rows)[1])
    return repeating(lambda: env.step(next(actions)), rows)


def gym_vector_env(
    workload: Workload, rows: int, stack: ExitStack, num_workers: Any = "auto"
) -> Trial:
    env = reference.GymVectorEnv(
        [workload.make] * rows, autoreset_mode="SameStep", num_workers=num_workers
    )
    return gym_trial(env, workload, rows, stack)


def _gymnasium(name: str) -> Contender:
    def build(workload: Workload, rows: int, stack: ExitStack) -> Trial:
        kind = getattr(gymnasium.vector, name)
        env = kind([workload.make] * rows, copy=False, autoreset_mode="SameStep")
        return gym_trial(env, workload, rows, stack)

    return build


def _sb3(name: str, **settings: Any) -> Contender:
    def build(workload: Workload, rows: int, stack: ExitStack) -> Trial:
        from stable_baselines3.common import vec_env

        env = getattr(vec_env, name)([workload.make] * rows, **settings)
        stack.callback(env.close)
        env.reset()
        space, batches = workload.actions(rows)
        actions = cycle([list(iterate(space, batch)) for batch in batches])
        return repeating(lambda: env.step(next(actions)), rows)

    return build


def _envpool(workload: Workload, rows: int, stack: ExitStack) -> Trial:
    import envpool

    env = envpool.make_gymnasium(**(workload.envpool or {}), num_envs=rows)
    stack.callback(env.close)
    env.reset()
    actions = cycle([batch.astype(env.action_space.dtype) for batch in workload.actions(rows)[1]])
    return repeating(lambda: env.step(next(actions)), rows)


def _tensordict_trial(env: Any, workload: Workload, rows: int, stack: ExitStack) -> Trial:
    import torch

    stack.callback(env.close)
    keys = env.action_keys

    def entries(batch: Any) -> list[tuple[Any, Any]]:
        if isinstance(batch, dict):
            names = [key if isinstance(key, str) else key[-1] for key in keys]
            return [(key, torch.as_tensor(batch[n])) for key, n in zip(keys, names, strict=True)]
        return [(keys[0], torch.as_tensor(batch))]

    actions = cycle([entries(batch) for batch in workload.actions(rows)[1]])
    state = env.reset()

    def step() -> None:
        nonlocal state
        for key, value in next(actions):
            state.set(key, value)
        state = env.step_and_maybe_reset(state)[1]

    return repeating(step, rows)


def _batched_env(workload: Workload, rows: int, stack: ExitStack) -> Trial:
    env = reference.BatchedEnv([workload.make] * rows, num_workers="auto")
    return _tensordict_trial(env, workload, rows, stack)


def torchrl_env(name: str, workload: Workload, rows: int) -> Any:
    from torchrl import envs

    def make() -> Any:
        return envs.GymWrapper(workload.make(), categorical_action_encoding=True)

    # Forked workers step as fast as spawned ones, which take seconds each to start.
    settings = {"mp_start_method": "fork"} if name == "ParallelEnv" else {}
    return getattr(envs, name)(rows, make, **settings)


def _torchrl(name: str) -> Contender:
    return lambda workload, rows, stack: _tensordict_trial(
        torchrl_env(name, workload, rows), workload, rows, stack
    )


def _bare_loop(workload: Workload, rows: int, connection: Connection) -> None:
    envs = [workload.make() for _ in range(rows)]
    for env in envs:
        env.reset(seed=0)
    space, batches = workload.actions(rows)
    pairs = cycle([list(zip(envs, iterate(space, batch), strict=True)) for batch in batches])

    def step() -> None:
        for env, action in next(pairs):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    trial = repeating(step, rows)
    connection.send(None)
    while True:
        connection.send(trial(connection.recv()))


def _limit(workload: Workload, rows: int, stack: ExitStack) -> Trial:
    """One bare loop over its share of the rows on each core, never synchronised."""
    context = multiprocessing.get_context("spawn")
    connections = []
    for share in split(rows, min(rows, usable_cores())):
        ours, theirs = context.Pipe()
        process = context.Process(target=_bare_loop, args=(workload, len(share), theirs))
        process.start()
        theirs.close()
        stack.callback(process.join)
        stack.callback(process.kill)
        connections.append(ours)
    for connection in connections:
        connection.recv()

    def trial(seconds: float) -> float:
        for connection in connections:
            connection.send(seconds)
        return float(sum(connection.recv() for connection in connections))

    return trial


GYM_FACE, TENSORDICT_FACE, LIMIT, ENVPOOL = "GymVectorEnv", "BatchedEnv", "limit", "EnvPool"
TORCHRL_PEERS = {f"TorchRL {kind}": _torchrl(f"{kind}Env") for kind in ("Serial", "Parallel")}
PEERS = {
    "Gymnasium Sync": _gymnasium("SyncVectorEnv"),
    "Gymnasium Async": _gymnasium("AsyncVectorEnv"),
    "SB3 Dummy": _sb3("DummyVecEnv"),
    "SB3 Subproc": _sb3("SubprocVecEnv", start_method="fork"),
    **TORCHRL_PEERS,
}
# EnvPool comes last because it starts threads, after which the others could not safely fork.
CONTENDERS: dict[str, Contender] = {
    **PEERS,
    GYM_FACE: gym_vector_env,
    TENSORDICT_FACE: _batched_env,
    LIMIT: _limit,
    ENVPOOL: _envpool,
}
