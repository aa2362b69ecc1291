"""The autoreset changes an array in the ending step's info, if the sub-env updates it in place."""

import sys

import numpy as np
from gymnasium import Env, spaces
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

CLAUSES = ["ownership/info-values-survive-reuse"]


class Walker(Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)
    position = None

    def reset(self, *, seed=None):
        self.position = np.zeros(1) if self.position is None else self.position
        self.position[:] = 0
        return 0, {}

    def step(self, action):
        self.position += 4
        return 1, 0.0, True, False, {"position": self.position}


if __name__ == "__main__":
    reached = []
    for venv in (DummyVecEnv([Walker]), SubprocVecEnv([Walker])):
        venv.reset()
        reached.append(venv.step([0])[3][0]["position"].item())
        venv.close()
    print("seen: the final positions", reached, "\nexpected: [4.0, 4.0]")
    sys.exit(reached != [4, 4])
