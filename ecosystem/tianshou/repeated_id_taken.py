"""With `wait_num`, Tianshou steps a row twice if its id is given twice."""

import sys

import gymnasium
import numpy as np
from tianshou.env import DummyVectorEnv

CLAUSES = ["async/bad-ids-are-refused"]

if __name__ == "__main__":
    envs = DummyVectorEnv([lambda: gymnasium.make("CartPole-v1")] * 2, wait_num=1)
    envs.reset()
    before = [worker.env._elapsed_steps for worker in envs.workers]
    try:
        envs.step(np.zeros(2, int), [0, 0])
    except Exception as error:
        print(f"seen: {error!r}")
    after = [worker.env._elapsed_steps for worker in envs.workers]
    print(f"seen: the rows' steps went from {before} to {after}\nexpected: an error, and no step")
    sys.exit(after != before)
