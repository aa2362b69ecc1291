"""A list in a final info is the sub-env's own, which its reset has emptied."""

import sys

import gymnasium as gym

CLAUSES = ["ownership/info-values-survive-reuse"]


class Collector(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.found = []

    def reset(self, *, seed=None, options=None):
        self.found.clear()
        return 0, {}

    def step(self, action):
        self.found.append("key")
        return 1, 0.0, True, False, {"found": self.found}


def final_list(kind):
    envs = kind([Collector], autoreset_mode="SameStep")
    envs.reset()
    infos = envs.step([0])[4]
    envs.close()
    return infos["final_info"]["found"][0]


if __name__ == "__main__":
    lists = [final_list(gym.vector.SyncVectorEnv), final_list(gym.vector.AsyncVectorEnv)]
    print(f"seen: {lists}\nexpected: ['key'] from both")
    sys.exit(lists != [["key"]] * 2)
