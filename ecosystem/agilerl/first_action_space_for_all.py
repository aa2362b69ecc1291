"""The first game's action space is declared for all."""

import sys

from agilerl.vector import AsyncPettingZooVecEnv
from gymnasium import spaces
from pettingzoo import ParallelEnv

CLAUSES = ["heterogeneous/declared-spaces-cover-every-row"]


class Game(ParallelEnv):
    metadata, possible_agents = {}, ["a"]

    def __init__(self, row):
        self.row = row

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Box(0, 1 + self.row, (2,))

    def reset(self, seed=None, options=None):
        return self.observe(), {"a": {}}

    def observe(self):
        return {agent: self.observation_space(agent).sample() for agent in self.possible_agents}

    def step(self, actions):
        rewards = dict.fromkeys(self.possible_agents, 0.0)
        return self.observe(), rewards, {"a": False}, {"a": False}, {"a": {}}


def seen():
    envs = AsyncPettingZooVecEnv([lambda: Game(0), lambda: Game(1)])
    return float(envs.action_space("a").high[1, 0])


if __name__ == "__main__":
    try:
        result = seen()
    except Exception as error:
        result = repr(error)
    print(f"seen: {result}\nexpected: 2.0")
    sys.exit(str(result) != "2.0")
