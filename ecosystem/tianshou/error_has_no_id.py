"""With `wait_num`, the error that Tianshou raises does not say which row failed."""

import sys

import gymnasium
import numpy as np
from tianshou.env import DummyVectorEnv, SubprocVectorEnv

CLAUSES = ["async/error-names-its-row"]

if __name__ == "__main__":
    told = []
    for kind in (DummyVectorEnv, SubprocVectorEnv):
        envs = kind([lambda: gymnasium.make("CartPole-v1")] * 4, wait_num=1)
        envs.reset()
        try:
            envs.step(np.array([7]), [3])  # CartPole has no such action
        except Exception as error:
            told.append(repr(error))
    print(f"seen: {told}\nexpected: errors that name row 3")
    sys.exit(not any("3" in text for text in told))
