"""Serial closes its rows, and then goes on stepping them."""

import sys

import gymnasium
import numpy as np
from pufferlib import vector
from pufferlib.emulation import GymnasiumPufferEnv

CLAUSES = ["lifecycle/use-after-close-is-refused"]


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
    envs.close()
    try:
        envs.step(np.zeros((2, 1), np.float32))
    except Exception as error:
        print(f"seen: {error!r}\nexpected: an error")
    else:
        print("seen: the step returned\nexpected: an error")
        sys.exit(1)
