"""A Tuple action is split by leaf instead of by row, or refused if the counts differ."""

import sys

import numpy as np
from agilerl.vector import AsyncPettingZooVecEnv
from gymnasium import spaces
from pettingzoo import ParallelEnv

CLAUSES = ["nested-keys/action-dtypes-intact", "nested-keys/accepts-tuple-spaces"]


class Game(ParallelEnv):
    metadata, possible_agents = {}, ["a"]

    def __init__(self, row):
        self.row = row

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Tuple([spaces.Box(0, 1, (2,))] * 2)

    def reset(self, seed=None, options=None):
        return self.observe(), {"a": {}}

    def observe(self):
        return {agent: self.observation_space(agent).sample() for agent in self.possible_agents}

    def step(self, actions):
        rewards = dict.fromkeys(self.possible_agents, 0.0)
        return (
            self.observe(),
            rewards,
            {"a": False},
            {"a": False},
            {"a": {"got": np.asarray(actions["a"]).tolist()}},
        )


def seen():
    envs = AsyncPettingZooVecEnv([lambda: Game(0), lambda: Game(1)])
    envs.reset()
    infos = envs.step({"a": (np.zeros((2, 2)), np.ones((2, 2)))})[4]
    return infos["a"]["got"][0]


if __name__ == "__main__":
    try:
        result = seen()
    except Exception as error:
        result = repr(error)
    print(f"seen: {result}\nexpected: [[0.0, 0.0], [1.0, 1.0]]")
    sys.exit(str(result) != "[[0.0, 0.0], [1.0, 1.0]]")
