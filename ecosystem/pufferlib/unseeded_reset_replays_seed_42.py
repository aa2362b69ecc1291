"""A reset without a seed uses seed 42, so every such reset begins the same episodes."""

import sys

import gymnasium
import numpy as np
from pufferlib import vector
from pufferlib.emulation import GymnasiumPufferEnv

CLAUSES = ["seeding/unseeded-reset-continues-the-stream"]


class Row(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(0, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return np.zeros((1,), np.float32), 0.0, False, False, {}


if __name__ == "__main__":
    envs = vector.make(lambda: GymnasiumPufferEnv(Row()), backend=vector.Serial, num_envs=2)
    first, second = (envs.reset()[0].tolist() for _ in range(2))
    print(f"seen: the starts {first} and {second}\nexpected: two different ones")
    sys.exit(first == second)
