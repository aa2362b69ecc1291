"""A Box action of two dimensions is flattened, and then refused for lying outside its space."""

import sys

import gymnasium
import numpy as np
from pufferlib import vector
from pufferlib.emulation import GymnasiumPufferEnv

CLAUSES = ["nested-keys/accepts-every-dtype"]


class Row(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(0, 1, (2, 3))

    def reset(self, seed=None, options=None):
        return np.zeros((1,), np.float32), {}

    def step(self, action):
        return np.zeros((1,), np.float32), 0.0, False, False, {}


if __name__ == "__main__":
    envs = vector.make(lambda: GymnasiumPufferEnv(Row()), backend=vector.Serial, num_envs=2)
    envs.reset()
    try:
        envs.step(np.zeros((2, 2, 3), np.float32))
    except Exception as error:
        print(f"seen: {error!r}\nexpected: a step")
        sys.exit(1)
