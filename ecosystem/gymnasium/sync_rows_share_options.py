"""SyncVectorEnv gives every row the caller's own options, so what one row pops, the next lacks."""

import sys

import gymnasium as gym

CLAUSES = ["ownership/each-row-gets-its-own-options"]


class Levels(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        return options.pop("level", 0), {}


levels = gym.vector.SyncVectorEnv([Levels] * 3).reset(options={"level": 5})[0].tolist()
print(f"seen: the levels {levels}\nexpected: [5, 5, 5], as AsyncVectorEnv gives")
sys.exit(levels != [5, 5, 5])
