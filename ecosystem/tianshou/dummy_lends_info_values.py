"""A list in an info that DummyVectorEnv returned is the sub-env's own, and goes on changing."""

import sys

import gymnasium
from tianshou.env import DummyVectorEnv

CLAUSES = ["ownership/info-values-survive-reuse"]


class Trail(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, **_):
        self.moves = []
        return 0, {"moves": self.moves}

    def step(self, action):
        self.moves.append(action)
        return 0, 0.0, False, False, {"moves": self.moves}


envs = DummyVectorEnv([Trail])
_, (first,) = envs.reset()
envs.step([1])
print(f"seen: the reset's info is now {first}\nexpected: no moves")
sys.exit(bool(first["moves"]))
