"""A worker that is still stepping writes over the order to reset, and returns its step instead."""

import sys
import time

import gymnasium
import numpy as np
from pufferlib import emulation, vector

CLAUSES = ["async/reset-drains-or-is-refused"]


class Slow(gymnasium.Env):
    """Shows 0 after a reset, and 1 after a step."""

    observation_space = action_space = gymnasium.spaces.Box(0, 1, (1,))

    def reset(self, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        time.sleep(1)
        return np.float32([1]), 0.0, False, False, {}


if __name__ == "__main__":
    pool = vector.make(lambda: emulation.GymnasiumPufferEnv(Slow()), backend=vector.Multiprocessing)
    pool.reset()
    pool.send(np.float32([[0]]))
    time.sleep(0.5)
    pool.async_reset()
    first = pool.recv()[0].item()
    pool.close()
    print(f"seen: {first} after the reset\nexpected: 0.0, or an error")
    sys.exit(first != 0)
