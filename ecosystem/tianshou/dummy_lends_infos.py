"""DummyVectorEnv returns a sub-env's info uncopied, so refilling that dict rewrites the past."""

import sys

import gymnasium as gym
from tianshou.env import DummyVectorEnv

CLAUSES = ["ownership/infos-survive-reuse"]
LOG = {"steps": 0}


class Logged(gym.Wrapper):
    def step(self, action):
        LOG["steps"] += 1
        return *super().step(action)[:4], LOG


venv = DummyVectorEnv([lambda: Logged(gym.make("MountainCar-v0"))])
venv.reset()
history = [venv.step([0])[-1] for _ in range(3)]
counts = [infos[0]["steps"] for infos in history]
print("seen:", counts, "\nexpected: [1, 2, 3]")
sys.exit(counts != [1, 2, 3])
