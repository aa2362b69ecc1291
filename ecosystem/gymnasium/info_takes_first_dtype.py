"""The first row picks the dtype of an info key, so its integer cuts the next row's fraction off."""

import sys
from functools import partial

from gymnasium import Env, spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

CLAUSES = ["nested-keys/mixed-infos-keep-their-value"]
COSTS = [1, 2.5]


class Costly(Env):
    observation_space = action_space = spaces.Discrete(1)

    def __init__(self, cost):
        self.cost = cost

    def reset(self, *, seed=None, options=None):
        return 0, {"cost": self.cost}


if __name__ == "__main__":
    wrong = False
    for kind in (SyncVectorEnv, AsyncVectorEnv):
        envs = kind([partial(Costly, cost) for cost in COSTS])
        costs = envs.reset()[1]["cost"].tolist()
        envs.close()
        print(f"{kind.__name__}: seen {costs}, expected {COSTS}")
        wrong |= costs != COSTS
    sys.exit(wrong)
