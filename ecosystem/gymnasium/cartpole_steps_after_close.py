"""CartPoleVectorEnv goes on stepping after `close`."""

import sys

import gymnasium as gym
import numpy as np

CLAUSES = ["lifecycle/use-after-close-is-refused"]

if __name__ == "__main__":
    envs = gym.make_vec("CartPole-v1", 2)
    envs.reset()
    envs.close()
    try:
        envs.step(np.zeros(2, int))
    except Exception as error:
        print(f"seen: {error!r}\nexpected: an error")
    else:
        print("seen: the step returned\nexpected: an error")
        sys.exit(1)
