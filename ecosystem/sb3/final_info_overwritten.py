"""The autoreset wipes the ending step's info if the sub-env refills one dict."""

import sys

from gymnasium import Env
from gymnasium.spaces import Discrete
from stable_baselines3.common import vec_env

CLAUSES = ["ownership/infos-survive-reuse"]


class Scored(Env):
    observation_space, action_space = Discrete(2), Discrete(2)

    def __init__(self):
        self.report = {}

    def step(self, action):
        self.report["score"] = 10
        return 1, 0.0, True, False, self.report

    def reset(self, *, seed=None):
        self.report.clear()
        return 0, self.report


def last_info(kind):
    venv = kind([Scored])
    venv.reset()
    info = venv.step([0])[3][0]
    venv.close()
    return info


if __name__ == "__main__":
    infos = [last_info(kind) for kind in (vec_env.DummyVecEnv, vec_env.SubprocVecEnv)]
    print("seen:", infos, "\nexpected: a score of 10 and a terminal_observation in each")
    sys.exit(any("score" not in info for info in infos))
