"""Rows of different dtypes are cast to a common one in silence, so bytes arrive as floats."""

import sys
from functools import partial

import gymnasium as gym
import numpy as np
import tianshou.env

CLAUSES = ["heterogeneous/unlike-rows-keep-their-dtypes"]


class Constant(gym.Env):
    action_space = gym.spaces.Discrete(1)

    def __init__(self, dtype):
        self.observation_space = gym.spaces.Box(0, 255, (1,), dtype)

    def reset(self):
        return self.observation_space.high, {}


if __name__ == "__main__":
    seen = {}
    for name in ("Dummy", "Subproc", "Shmem"):
        rows = [partial(Constant, np.uint8), partial(Constant, np.float64)]
        venv = getattr(tianshou.env, f"{name}VectorEnv")(rows)
        seen[name] = str(venv.reset()[0][0].dtype)
        venv.close()
    print(f"seen: row 0 has {seen}\nexpected: uint8, or a refusal")
    sys.exit(set(seen.values()) != {"uint8"})
