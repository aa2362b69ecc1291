"""`send` and `recv` beside lockstep, where rows are slow to reset and where the policy is slow."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack
from statistics import median
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from timing import Rounds, Trial, interleave, repeating
from vecspec.reference import GymVectorEnv
from workloads import WORKLOADS

LOCKSTEP, SEND_RECV = "lockstep", "send and recv"
Policy = Callable[[int], Any]


class SlowReset(gymnasium.Env[Any, Any]):
    """Waits 1 ms for a step and 200 ms for a reset. Its episodes have 40 to 60 steps."""

    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._left = int(self.np_random.integers(40, 61))
        time.sleep(0.2)
        return 0, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._left -= 1
        time.sleep(0.001)
        return 0, 0.0, self._left == 0, False, {}


def _started(make: Callable[[], Any], rows: int, workers: int, stack: ExitStack) -> GymVectorEnv:
    env = GymVectorEnv([make] * rows, num_workers=workers, autoreset_mode="SameStep")
    stack.enter_context(env).reset(seed=0)
    return env


def _policy(env: Any, seconds_per_row: float) -> Policy:
    """Random actions, after a wait that leaves the cores free, as a policy on a GPU does."""
    generator = np.random.default_rng(0)

    def act(count: int) -> Any:
        if seconds_per_row:
            time.sleep(seconds_per_row * count)
        return generator.integers(env.single_action_space.n, size=count)

    return act


def _lockstep(env: GymVectorEnv, policy: Policy) -> Trial:
    return repeating(lambda: env.step(policy(env.num_envs)), env.num_envs)


def _send_recv(env: GymVectorEnv, policy: Policy, batch_size: int) -> Trial:
    """A trial begins and ends with nothing in flight, so no work is done outside its time."""
    parts = env.num_envs // batch_size

    def trial(seconds: float) -> float:
        steps, began = env.num_envs, time.perf_counter()
        for part in range(parts):  # interleaved, so that each part has rows in every worker
            env.send(policy(batch_size), range(part, env.num_envs, parts))
        while time.perf_counter() - began < seconds:
            env.recv(batch_size)
            env.send(policy(batch_size))
            steps += batch_size
        env.recv()
        return steps / (time.perf_counter() - began)

    return trial


def slow_resets(rows: int, rounds: int, seconds: float) -> Rounds:
    with ExitStack() as stack:
        env = _started(SlowReset, rows, rows, stack)
        policy = _policy(env, 0)
        trials = {LOCKSTEP: _lockstep(env, policy), SEND_RECV: _send_recv(env, policy, 2)}
        return interleave(trials, rounds, seconds)


def slow_policy(rows: int, rounds: int, seconds: float) -> dict[int, Rounds]:
    """By the number of rows that `recv` takes."""
    sizes = rows // 4, rows // 2
    with ExitStack() as stack:
        env = _started(WORKLOADS["breakout"].make, rows, 2, stack)
        alone = interleave({LOCKSTEP: _lockstep(env, _policy(env, 0))}, rounds, seconds / 4)
        policy = _policy(env, 1 / median(alone[LOCKSTEP]))
        trials = {str(size): _send_recv(env, policy, size) for size in sizes}
        rates = interleave({LOCKSTEP: _lockstep(env, policy), **trials}, rounds, seconds)
    return {size: {LOCKSTEP: rates[LOCKSTEP], SEND_RECV: rates[str(size)]} for size in sizes}
