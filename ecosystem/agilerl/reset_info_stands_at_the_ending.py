"""An ending step shows the next game's info, with NaN for None, as its own."""

import sys

import numpy as np
from agilerl.vector import AsyncPettingZooVecEnv
from gymnasium import spaces
from pettingzoo import ParallelEnv

CLAUSES = ["nested-keys/infos-do-not-outlive-their-step"]


class Game(ParallelEnv):
    metadata, possible_agents = {}, ["a"]

    def __init__(self, row):
        self.row = row

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def reset(self, seed=None, options=None):
        return self.observe(), {"a": {"target": None}}

    def observe(self):
        return {agent: self.observation_space(agent).sample() for agent in self.possible_agents}

    def step(self, actions):
        rewards = dict.fromkeys(self.possible_agents, 0.0)
        return self.observe(), rewards, {"a": True}, {"a": False}, {"a": {}}


def seen():
    envs = AsyncPettingZooVecEnv([lambda: Game(0), lambda: Game(1)])
    envs.reset()
    return "target" in envs.step({"a": np.zeros((2, 2), np.float32)})[4]["a"]


if __name__ == "__main__":
    try:
        result = seen()
    except Exception as error:
        result = repr(error)
    print(f"seen: {result}\nexpected: False")
    sys.exit(str(result) != "False")
