"""ConcatVecEnv accepts rows with different action spaces, and declares the first row's for all."""

import sys
from functools import partial

from gymnasium import spaces
from pettingzoo import ParallelEnv
from supersuit import vector

CLAUSES = ["heterogeneous/declared-spaces-cover-every-row"]


class Pad(ParallelEnv):
    metadata, possible_agents, render_mode = {}, ("thumb",), None

    def __init__(self, buttons):
        self.action_space = lambda agent: spaces.Discrete(buttons)
        self.observation_space = lambda agent: spaces.Discrete(1)


pads = vector.ConcatVecEnv([partial(vector.MarkovVectorEnv, Pad(n)) for n in (2, 6)])
print(f"seen: {pads.action_space}\nexpected: 6 actions for row 1, or a refusal")
sys.exit(pads.action_space == spaces.Discrete(2))
