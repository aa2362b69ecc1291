"""DummyVectorEnv gives every row the caller's own options, so what one row pops, the next lacks."""

import sys

import gymnasium
from tianshou.env import DummyVectorEnv

CLAUSES = ["ownership/each-row-gets-its-own-options"]


class Goals(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return options.pop("goal", -1), {}


goals, _ = DummyVectorEnv([Goals, Goals]).reset(options={"goal": 2})
print(f"seen: the goals {goals}\nexpected: [2 2], as SubprocVectorEnv gives")
sys.exit(bool((goals != 2).any()))
