"""The first row's info array sets the shape. Another is broadcast into it, or raises."""

import sys

import gymnasium as gym
import numpy as np

CLAUSES = ["nested-keys/ragged-infos-keep-their-shape", "nested-keys/accepts-ragged-infos"]


class Contacts(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, count):
        self.count = count

    def reset(self, *, seed=None, options=None):
        return 0, {"forces": np.ones(self.count)}


def forces_of_row_one(kind, count):
    envs = kind([lambda: Contacts(3), lambda: Contacts(count)])
    try:
        return envs.reset()[1]["forces"][1].tolist()
    except ValueError as error:
        return repr(error)
    finally:
        envs.close(terminate=True)


if __name__ == "__main__":
    kinds = gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv
    seen = [forces_of_row_one(kind, count) for kind in kinds for count in (1, 2)]
    print(f"seen: {seen}\nexpected: [1.0] and [1.0, 1.0] from each")
    sys.exit(seen != [[1.0], [1.0, 1.0]] * 2)
