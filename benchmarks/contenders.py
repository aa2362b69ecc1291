"""Each library's vector env, set up to step a workload with same-step autoreset.

Peers get their fastest settings: no copies of what they return, and shared memory where they
have it. Every contender is handed ready-made actions in its own format.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from typing import Any

import gymnasium
from gymnasium.vector.utils import iterate

from apart import Build
from limits import bare_lockstep, bare_loop, shares_of
from timing import Trial, repeating
from vecspec import reference
from vecspec.reference.engine.placement import usable_cores
from workloads import Workload

# Builds an env with so many rows, and registers its closing on the stack.
Contender = Callable[[Workload, int, ExitStack], Trial]


def _gym_trial(env: Any, workload: Workload, rows: int, stack: ExitStack) -> Trial:
    stack.callback(env.close)
    env.reset(seed=0)
    actions, result = cycle(workload.actions(rows)[1]), None

    def step() -> None:
        nonlocal result  # As in a training loop, a result lives until the next has come.
        result = env.step(next(actions))

    return repeating(step, rows)


def gym_vector_env(
    workload: Workload, rows: int, stack: ExitStack, num_workers: Any = "auto", **settings: Any
) -> Trial:
    env = reference.GymVectorEnv(
        [workload.make] * rows, autoreset_mode="SameStep", num_workers=num_workers, **settings
    )
    return _gym_trial(env, workload, rows, stack)


def _in_python(workload: Workload, rows: int, stack: ExitStack, num_workers: Any = "auto") -> Trial:
    os.environ["VECSPEC_ROW_LOOP"] = "python"
    return gym_vector_env(workload, rows, stack, num_workers)


def _gymnasium(name: str, workload: Workload, rows: int, stack: ExitStack) -> Trial:
    kind = getattr(gymnasium.vector, name)
    env = kind([workload.make] * rows, copy=False, autoreset_mode="SameStep")
    return _gym_trial(env, workload, rows, stack)


def _sb3(name: str, workload: Workload, rows: int, stack: ExitStack, **settings: Any) -> Trial:
    from stable_baselines3.common import vec_env

    workload = workload.flat()
    env = getattr(vec_env, name)([workload.make] * rows, **settings)
    stack.callback(env.close)
    env.reset()
    space, batches = workload.actions(rows)
    actions = cycle([list(iterate(space, batch)) for batch in batches])
    return repeating(lambda: env.step(next(actions)), rows)


def _pufferlib(name: str, workload: Workload, rows: int, stack: ExitStack) -> Trial:
    from pufferlib import emulation, vector

    workload = workload.flat()
    workers = max(count for count in range(1, usable_cores() + 1) if rows % count == 0)
    env = vector.make(
        partial(emulation.GymnasiumPufferEnv, env_creator=workload.make),
        backend=getattr(vector, name),
        num_envs=rows,
        num_workers=workers,
        overwork=True,
    )
    return _gym_trial(env, workload, rows, stack)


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
    keys = {key if isinstance(key, str) else key[-1]: key for key in env.action_keys}

    def entries(batch: Any, name: str = "action") -> Iterator[tuple[Any, Any]]:
        if isinstance(batch, dict):
            for key, value in batch.items():
                yield from entries(value, key)
        else:
            yield keys[name], torch.as_tensor(batch)

    actions = cycle([list(entries(batch)) for batch in workload.actions(rows)[1]])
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


def _torchrl(name: str, workload: Workload, rows: int, stack: ExitStack) -> Trial:
    return _tensordict_trial(torchrl_env(name, workload, rows), workload, rows, stack)


GYM_FACE, TENSORDICT_FACE, LIMIT, ENVPOOL = "GymVectorEnv", "BatchedEnv", "limit", "EnvPool"
LOCKSTEP_LIMIT = "limit in lockstep"
NO_WORKERS, SYNC = "GymVectorEnv, no workers", "Gymnasium Sync"
IN_PYTHON = {name: f"{name}, Python loop" for name in (GYM_FACE, NO_WORKERS)}
TORCHRL_PEERS = {
    f"TorchRL {kind}": partial(_torchrl, f"{kind}Env") for kind in ("Serial", "Parallel")
}
PEERS: dict[str, Contender] = {
    SYNC: partial(_gymnasium, "SyncVectorEnv"),
    "Gymnasium Async": partial(_gymnasium, "AsyncVectorEnv"),
    "SB3 Dummy": partial(_sb3, "DummyVecEnv"),
    "SB3 Subproc": partial(_sb3, "SubprocVecEnv", start_method="fork"),
    "PufferLib Serial": partial(_pufferlib, "Serial"),
    "PufferLib Multiprocessing": partial(_pufferlib, "Multiprocessing"),
    **TORCHRL_PEERS,
}
CONTENDERS: dict[str, Contender] = {
    **PEERS,
    ENVPOOL: _envpool,
    TENSORDICT_FACE: _batched_env,
    IN_PYTHON[NO_WORKERS]: partial(_in_python, num_workers=None),
    NO_WORKERS: partial(gym_vector_env, num_workers=None),
    IN_PYTHON[GYM_FACE]: _in_python,
    GYM_FACE: gym_vector_env,
    LOCKSTEP_LIMIT: bare_lockstep,
}
NAMES = [*CONTENDERS, LIMIT]
# The order of a round, in which those that are compared run one after the other.
_LAST = [*TORCHRL_PEERS, TENSORDICT_FACE, IN_PYTHON[NO_WORKERS], SYNC, NO_WORKERS]
_LAST += [IN_PYTHON[GYM_FACE], LIMIT, GYM_FACE, LOCKSTEP_LIMIT]
ROUND = [name for name in NAMES if name not in _LAST] + _LAST


def builds_of(name: str, workload: Workload, rows: int) -> list[Build]:
    """What each of a contender's processes builds. The limit has one for each core."""
    if name == LIMIT:
        return [partial(bare_loop, workload, share) for share in shares_of(rows)]
    return [partial(CONTENDERS[name], workload, rows)]
