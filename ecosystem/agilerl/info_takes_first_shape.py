"""The first row that gives an info array picks its shape. Another is broadcast, or raises."""

import sys
from functools import partial

import numpy as np
from agilerl.vector import AsyncPettingZooVecEnv
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

CLAUSES = ["nested-keys/ragged-infos-keep-their-shape", "nested-keys/accepts-ragged-infos"]


class Radar(ParallelEnv):
    metadata, possible_agents = {}, ["a"]
    observation_space = action_space = staticmethod(lambda agent: Discrete(2))

    def __init__(self, count):
        self.contacts = np.ones(count)

    def reset(self, seed=None, options=None):
        return {"a": 0}, {"a": {"contacts": self.contacts}}


def contacts_in_row_1(*counts):
    envs = AsyncPettingZooVecEnv([partial(Radar, count) for count in counts])
    try:
        return len(envs.reset()[1]["a"]["contacts"][1])
    except ValueError as error:
        return error
    finally:
        for worker in envs.processes:  # after the error, close would wait for the reset again
            worker.terminate()
        envs.closed = True


if __name__ == "__main__":
    fewer, more = contacts_in_row_1(3, 1), contacts_in_row_1(1, 3)
    print(f"seen: {fewer!r} and {more!r}\nexpected: 1 and 3")
    sys.exit(fewer == 3 and isinstance(more, ValueError))
