"""set_options gives every row one dict, so what one row pops, the next lacks."""

import sys

from gymnasium import Env, spaces
from stable_baselines3.common.vec_env import DummyVecEnv

CLAUSES = ["ownership/each-row-gets-its-own-options"]


class Maze(Env):
    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        return (options or {}).pop("start", 0), {}


venv = DummyVecEnv([Maze, Maze])
venv.set_options({"start": 7})
starts = venv.reset().tolist()
print("seen: the starts", starts, "\nexpected: [7, 7], as SubprocVecEnv gives")
sys.exit(starts != [7, 7])
