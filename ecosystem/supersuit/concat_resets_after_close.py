"""ConcatVecEnv goes on driving its games after close."""

import sys

import pettingzoo
from gymnasium.spaces import Discrete
from supersuit.vector import ConcatVecEnv, MarkovVectorEnv

CLAUSES = ["lifecycle/use-after-close-is-refused"]
calls = []


class Diary(pettingzoo.ParallelEnv):
    possible_agents, metadata, render_mode = ("me",), {}, None
    observation_space = action_space = staticmethod(lambda agent: Discrete(1))

    def close(self):
        calls.append("close")

    def reset(self, seed=None, options=None):
        calls.append("reset")
        return {"me": 0}, {}


diaries = ConcatVecEnv([lambda: MarkovVectorEnv(Diary())])
diaries.close()
try:
    diaries.reset()
except Exception as refusal:
    print(f"The reset raised {refusal!r}")
print(f"seen: the game got {calls}\nexpected: ['close']")
sys.exit(calls != ["close"])
