"""A sub-env's error ends its worker, and the caller of SubprocVecEnv gets a bare EOFError."""

import sys

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import SubprocVecEnv

CLAUSES = ["lifecycle/error-keeps-its-message"]

if __name__ == "__main__":
    venv = SubprocVecEnv([lambda: gymnasium.make("CartPole-v1")])
    venv.reset()
    caught = None
    try:
        venv.step(np.array([9]))  # CartPole says that the action is invalid
    except Exception as error:
        caught = error
    print(f"seen: {caught!r}\nexpected: an error that calls the action invalid")
    sys.exit("invalid" not in str(caught))
