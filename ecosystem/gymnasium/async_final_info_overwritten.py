"""In AsyncVectorEnv, a same-step reset overwrites `final_info` if the sub-env refills one dict."""

import sys

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

CLAUSES = ["ownership/infos-survive-reuse"]


class Winner(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(3)

    def __init__(self):
        self.info = {}

    def reset(self, seed=None, options=None):
        self.info["success"] = False
        return 0, self.info

    def step(self, action):
        self.info["success"] = True
        return 2, 1.0, True, False, self.info


if __name__ == "__main__":
    envs = AsyncVectorEnv([Winner], autoreset_mode=AutoresetMode.SAME_STEP)
    envs.reset()
    *_, infos = envs.step([1])
    envs.close()
    success = infos["final_info"]["success"][0]
    print(f"seen: success is {success}\nexpected: success is True")
    sys.exit(not success)
