"""The first row's space sizes the batch, so another row's floats are cast without a word."""

import sys
from functools import partial

import numpy as np
import pettingzoo
from gymnasium import spaces
from supersuit.vector import MakeCPUAsyncConstructor, MarkovVectorEnv

CLAUSES = ["heterogeneous/unlike-rows-are-kept-exactly"]
THIRD = 1 / 3


class Gauge(pettingzoo.ParallelEnv):
    def __init__(self, dtype):
        self.metadata, self.render_mode, self.possible_agents = {}, None, [0]
        self.space = spaces.Box(0, 1, (1,), dtype)
        self.observation_space = self.action_space = lambda agent: self.space

    def reset(self, seed=None, options=None):
        return {0: np.array([THIRD], self.space.dtype)}, {}


def row(dtype):
    return MarkovVectorEnv(Gauge(dtype))


if __name__ == "__main__":
    readings, space = [], Gauge(np.float32).space
    for cpus in (1, 2):
        rows = [partial(row, np.float32), partial(row, np.float64)]
        batch = MakeCPUAsyncConstructor(cpus)(rows, space, space)
        readings.append(batch.reset()[0][1].item())
        batch.close()
    print(f"seen: {readings}\nexpected: {THIRD}, or a refusal")
    sys.exit(set(readings) != {THIRD})
