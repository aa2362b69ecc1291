"""Once a worker has died in a step, close asks the others again for answers they have given."""

import os
import threading

import numpy as np
from agilerl.vector import AsyncPettingZooVecEnv
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

CLAUSES = ["lifecycle/close-ends-after-a-failure"]


class Crashes(ParallelEnv):
    metadata, possible_agents = {}, ["a"]
    observation_space = action_space = staticmethod(lambda agent: Discrete(2))

    def reset(self, seed=None, options=None):
        return {"a": 0}, {"a": {}}

    def step(self, actions):
        if actions["a"]:
            os._exit(1)
        return tuple({"a": value} for value in (0, 0.0, False, False, {}))


if __name__ == "__main__":
    games = AsyncPettingZooVecEnv([Crashes, Crashes])
    games.reset()
    try:
        games.step({"a": np.array([0, 1])})
    except EOFError:
        (closer := threading.Thread(target=games.close, daemon=True)).start()
        closer.join(3)
        print(f"seen: close {'hangs' if closer.is_alive() else 'ends'}\nexpected: it ends")
        raise SystemExit(closer.is_alive()) from None
