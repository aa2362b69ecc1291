"""DummyVectorEnv returns a sub-env's Dict observation uncopied, so its next step can rewrite it."""

import sys

import numpy as np
from gymnasium import Env, spaces
from tianshou.env import DummyVectorEnv

CLAUSES = ["ownership/observations-survive-reuse"]


class Tank(Env):
    observation_space = spaces.Dict(fuel=spaces.Box(0, 5, (1,)))
    action_space = spaces.Discrete(2)

    def reset(self):
        self.fuel = np.full(1, 5, np.float32)
        return {"fuel": self.fuel}, {}

    def step(self, burn):
        self.fuel -= burn
        return {"fuel": self.fuel}, 0.0, False, False, {}


tanks = DummyVectorEnv([Tank])
(first,), _ = tanks.reset()
tanks.step([1])
print(f"seen: the first observation now reads {first['fuel']}\nexpected: [5.]")
sys.exit(first["fuel"].item() != 5)
