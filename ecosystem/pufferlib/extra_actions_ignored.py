"""Only the first step checks its actions. After it, those beyond the last row are dropped."""

import sys

import gymnasium
import numpy as np
from pufferlib import vector
from pufferlib.emulation import GymnasiumPufferEnv

CLAUSES = ["lifecycle/wrong-length-is-refused"]


class Row(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(0, 1, (1,))

    def reset(self, seed=None, options=None):
        return np.zeros((1,), np.float32), {}

    def step(self, action):
        return np.zeros((1,), np.float32), 0.0, False, False, {}


if __name__ == "__main__":
    envs = vector.make(lambda: GymnasiumPufferEnv(Row()), backend=vector.Serial, num_envs=2)
    envs.reset()
    envs.step(np.zeros((2, 1), np.float32))
    try:
        envs.step(np.zeros((3, 1), np.float32))
    except Exception as error:
        print(f"seen: {error!r}\nexpected: an error")
    else:
        print("seen: three actions for two rows were taken\nexpected: an error")
        sys.exit(1)
