"""The envs that the benchmarks step, and the actions that they are given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space


class NearFree(gymnasium.Env[Any, Any]):
    """Does almost nothing, with five observation leaves and two action leaves.

    It is one level deep because Stable-Baselines3 takes nothing deeper.
    """

    def __init__(self) -> None:
        shapes = {"position": (3,), "velocity": (3,), "joints": (12,), "goal": (2,), "map": (8, 8)}
        self.observation_space = spaces.Dict(
            {key: spaces.Box(-1, 1, shape, np.float32) for key, shape in shapes.items()}
        )
        self.action_space = spaces.Dict(
            {"move": spaces.Box(-1, 1, (2,), np.float32), "grip": spaces.Discrete(2)}
        )
        self._shapes = list(shapes.items())
        self._steps = 0

    def _observe(self) -> dict[str, Any]:
        return {key: np.zeros(shape, np.float32) for key, shape in self._shapes}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._steps += 1
        return self._observe(), 1.0, False, self._steps >= 100, {}


def make_mujoco(env_id: str) -> gymnasium.Env[Any, Any]:
    import mujoco

    # By default a deprecation notice is printed for each row, and logged to a file.
    mujoco.set_mju_user_warning(lambda message: None)
    return gymnasium.make(env_id)


def make_atari(env_id: str) -> gymnasium.Env[Any, Any]:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    return gymnasium.make(env_id)


@dataclass(frozen=True)
class Workload:
    """An env, and the settings that bring EnvPool's own version of it nearest."""

    title: str
    make: Callable[[], gymnasium.Env[Any, Any]]
    envpool: dict[str, Any] | None = None
    # Building many rows of a slow env would take up the whole run.
    most_rows: int = 256

    def actions(self, rows: int) -> tuple[Any, list[Any]]:
        """Return the batched action space and a fixed cycle of batches drawn from it."""
        with self.make() as env:
            space = batch_space(env.action_space, rows)
        space.seed(0)
        return space, [space.sample() for _ in range(64)]


WORKLOADS = {
    "cartpole": Workload(
        "CartPole-v1", partial(gymnasium.make, "CartPole-v1"), {"task_id": "CartPole-v1"}
    ),
    "nested": Workload("near-free, nested", NearFree),
    "cheetah": Workload(
        "HalfCheetah-v5", partial(make_mujoco, "HalfCheetah-v5"), {"task_id": "HalfCheetah-v5"}
    ),
    "breakout": Workload(
        "ALE/Breakout-v5",
        partial(make_atari, "ALE/Breakout-v5"),
        {
            "task_id": "Breakout-v5",
            "img_height": 210,
            "img_width": 160,
            "gray_scale": False,
            "stack_num": 1,
            "repeat_action_probability": 0.25,
        },
        most_rows=4,
    ),
}
