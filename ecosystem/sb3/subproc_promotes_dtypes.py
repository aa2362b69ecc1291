"""SubprocVecEnv stacks rows of different dtypes, so a row of float32 arrives as float64."""

import sys

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import DtypeObservation
from stable_baselines3.common.vec_env import SubprocVecEnv

CLAUSES = ["heterogeneous/unlike-rows-keep-their-dtypes"]

if __name__ == "__main__":
    rows = [
        lambda d=d: DtypeObservation(gym.make("MountainCar-v0"), d)
        for d in (np.float32, np.float64)
    ]
    venv = SubprocVecEnv(rows, start_method="fork")
    seen, declared = venv.reset()[0].dtype, venv.observation_space.dtype
    venv.close()
    print(f"seen: row 0 has {seen}\nexpected: {declared}, or a refusal")
    sys.exit(bool(seen != declared))
