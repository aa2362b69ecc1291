"""Any error of a seeded reset is caught, and the row is reset again without its seed."""

import sys

import gymnasium
import numpy as np
from pufferlib import vector
from pufferlib.emulation import GymnasiumPufferEnv

CLAUSES = ["lifecycle/error-reaches-the-caller"]


class Row(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(0, 1, (1,))

    def reset(self, seed=None, options=None):
        if seed is not None:
            raise RuntimeError("no level has this seed")
        return np.zeros((1,), np.float32), {}

    def step(self, action):
        return np.zeros((1,), np.float32), 0.0, False, False, {}


if __name__ == "__main__":
    envs = vector.make(lambda: GymnasiumPufferEnv(Row()), backend=vector.Serial, num_envs=2)
    try:
        envs.reset(seed=1)
    except Exception as error:
        print(f"seen: {error!r}\nexpected: an error")
    else:
        print("seen: the reset returned\nexpected: an error")
        sys.exit(1)
