"""When a sub-env raises in close, DummyVectorEnv leaves the later ones open."""

import sys

import gymnasium
from tianshou.env import DummyVectorEnv

CLAUSES = ["lifecycle/close-goes-on-after-an-error"]


class Unlucky(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)
    attempts = 0

    def close(self):
        Unlucky.attempts += 1
        raise OSError("the disk is full")


try:
    DummyVectorEnv([Unlucky] * 3).close()
except OSError:
    print(f"seen: {Unlucky.attempts} sub-env was told to close\nexpected: 3")
sys.exit(Unlucky.attempts != 3)
