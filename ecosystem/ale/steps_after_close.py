"""AtariVectorEnv goes on stepping after `close`."""

import sys

import numpy as np
from ale_py.vector_env import AtariVectorEnv

CLAUSES = ["lifecycle/use-after-close-is-refused"]

if __name__ == "__main__":
    envs = AtariVectorEnv("breakout", 1)
    envs.reset()
    envs.close()
    try:
        envs.step(np.zeros(1, int))
    except Exception as error:
        print(f"seen: {error!r}\nexpected: an error")
    else:
        print("seen: the step returned\nexpected: an error")
        sys.exit(1)
