"""The envs that the benchmarks step, and the actions that they are given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space


def _unit_box(*shape: int) -> spaces.Box:
    return spaces.Box(-1, 1, shape, np.float32)


class NearFree(gymnasium.Env[Any, Any]):
    """Three agents that only move, with five observation leaves and two action leaves.

    Both are two levels deep, unless it is `flat`: then the observation has one level, and the
    action is the forces alone.
    """

    def __init__(self, flat: bool = False) -> None:
        own = {"position": _unit_box(3, 2), "velocity": _unit_box(3, 2), "range": _unit_box(3, 16)}
        shared = {"world": _unit_box(12), "time": _unit_box(1)}
        self._flat = flat
        if flat:
            self.observation_space, self.action_space = spaces.Dict(own | shared), _unit_box(6)
        else:
            self.observation_space = spaces.Dict({"team": spaces.Dict(own), **shared})
            self.action_space = spaces.Dict(
                {"team": spaces.Dict({"force": _unit_box(3, 2)}), "throttle": _unit_box(1)}
            )

    def _observe(self) -> dict[str, Any]:
        own = {
            "position": self._position.copy(),
            "velocity": np.zeros((3, 2), np.float32),
            "range": np.zeros((3, 16), np.float32),
        }
        seen = own if self._flat else {"team": own}
        seen["world"] = np.zeros(12, np.float32)
        seen["time"] = np.array([self._steps / 100], np.float32)
        return seen

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._position = np.zeros((3, 2), np.float32)
        self._steps, self._last_step = 0, int(self.np_random.integers(20, 60))
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        force = action.reshape(3, 2) if self._flat else action["team"]["force"]
        self._position += 0.01 * force
        self._steps += 1
        return self._observe(), 1.0, self._steps == self._last_step, False, {}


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
    make_flat: Callable[[], gymnasium.Env[Any, Any]] | None = None

    def flat(self) -> Workload:
        """The same work, for a library that cannot take its spaces."""
        return replace(self, make=self.make_flat or self.make)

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
    "nested": Workload("near-free, nested", NearFree, make_flat=partial(NearFree, flat=True)),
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
