"""A Box observation of shape () cannot be written to the batch's buffer."""

import sys

import gymnasium
import numpy as np
from pufferlib import vector
from pufferlib.emulation import GymnasiumPufferEnv

CLAUSES = ["nested-keys/accepts-scalar-leaves"]


class Row(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, ())
    action_space = gymnasium.spaces.Box(0, 1, (1,))

    def reset(self, seed=None, options=None):
        return np.zeros((), np.float32), {}

    def step(self, action):
        return np.zeros((), np.float32), 0.0, False, False, {}


if __name__ == "__main__":
    envs = vector.make(lambda: GymnasiumPufferEnv(Row()), backend=vector.Serial, num_envs=2)
    try:
        envs.reset()
    except Exception as error:
        print(f"seen: {error!r}\nexpected: a reset")
        sys.exit(1)
