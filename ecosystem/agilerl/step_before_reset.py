"""A step before the first reset is passed on to the games."""

import sys

import numpy as np
from agilerl.vector import AsyncPettingZooVecEnv
from gymnasium import spaces
from pettingzoo import ParallelEnv

CLAUSES = ["lifecycle/step-before-reset-is-refused"]


class Game(ParallelEnv):
    metadata, possible_agents = {}, ["a"]

    def __init__(self, row):
        self.row = row

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def reset(self, seed=None, options=None):
        return self.observe(), {"a": {}}

    def observe(self):
        return {agent: self.observation_space(agent).sample() for agent in self.possible_agents}

    def step(self, actions):
        rewards = dict.fromkeys(self.possible_agents, 0.0)
        return self.observe(), rewards, {"a": False}, {"a": False}, {"a": {}}


def seen():
    envs = AsyncPettingZooVecEnv([lambda: Game(0), lambda: Game(1)])
    envs.step({"a": np.zeros((2, 2), np.float32)})
    return "the step returned"


if __name__ == "__main__":
    try:
        result = seen()
    except Exception:
        result = "an error"
    print(f"seen: {result}\nexpected: an error")
    sys.exit(str(result) != "an error")
