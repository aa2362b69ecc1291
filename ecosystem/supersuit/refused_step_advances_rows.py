"""A step with too few actions is refused only after the first rows have taken theirs."""

import multiprocessing
import sys

from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv
from supersuit.vector import MakeCPUAsyncConstructor, MarkovVectorEnv

CLAUSES = ["lifecycle/refused-step-advances-no-row"]
multiprocessing.set_start_method("fork")
moved, SPACE = multiprocessing.Event(), Discrete(2)


class Walker(ParallelEnv):
    metadata, render_mode = {}, None
    possible_agents = agents = ("legs",)
    action_space = observation_space = staticmethod(lambda agent: SPACE)

    def reset(self, **keywords):
        return {"legs": 0}, {}

    def step(self, actions):
        moved.set()
        return {"legs": 1}, {}, {"legs": False}, {"legs": False}, {}


advanced = []
for cpus in (1, 2):
    moved.clear()
    walkers = MakeCPUAsyncConstructor(cpus)([lambda: MarkovVectorEnv(Walker())] * 2, SPACE, SPACE)
    walkers.reset()
    try:
        walkers.step([1])
    except (ValueError, IndexError):
        advanced.append(moved.wait(2))
    walkers.close()
print(f"seen: row 0 advanced: {advanced}\nexpected: [False, False]")
sys.exit(any(advanced))
