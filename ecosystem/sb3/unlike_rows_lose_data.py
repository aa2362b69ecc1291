"""SB3 takes the first row's space for all rows, and drops the keys that only a later row has."""

import sys
from functools import partial

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

CLAUSES = ["heterogeneous/unlike-rows-are-kept-exactly"]


def sensors(names):
    space = gym.spaces.Dict({name: gym.spaces.Box(0, 1, (1,)) for name in names})
    readings = {name: np.ones(1, np.float32) for name in names}
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda _: readings, space)


if __name__ == "__main__":
    dropped = False
    for kind in (DummyVecEnv, SubprocVecEnv):
        venv = kind([partial(sensors, "a"), partial(sensors, "ab")])
        keys = list(venv.reset())
        venv.close()
        print(f"{kind.__name__}: seen the keys {keys}, expected ['a', 'b'] or a refusal")
        dropped |= "b" not in keys
    sys.exit(dropped)
