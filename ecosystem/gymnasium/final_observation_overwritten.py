"""A same-step autoreset overwrites `final_obs` if the sub-env returns its own state."""

import sys

import numpy as np
from gymnasium import Env, vector
from gymnasium.spaces import Box, Discrete

CLAUSES = ["ownership/final-observation-survives-reuse"]


class Jump(Env):
    observation_space, action_space = Box(0, 7, (1,)), Discrete(1)

    def __init__(self):
        self.position = np.empty(1, np.float32)

    def reset(self, **_):
        self.position.fill(0)
        return self.position, {}

    def step(self, action):
        self.position.fill(7)
        return self.position, 1.0, True, False, {}


if __name__ == "__main__":
    finals = []
    for kind in (vector.SyncVectorEnv, vector.AsyncVectorEnv):
        envs = kind([Jump], autoreset_mode=vector.AutoresetMode.SAME_STEP)
        envs.reset()
        finals.append(envs.step([0])[-1]["final_obs"][0].item())
        envs.close()
    print(f"seen: {finals}\nexpected: [7.0, 7.0]")
    sys.exit(finals != [7, 7])
