"""CartPoleVectorEnv accepts a `reset_mask`, and restarts every row."""

import sys

import gymnasium as gym
import numpy as np

CLAUSES = ["reset/mask-is-honoured-or-refused"]

if __name__ == "__main__":
    envs, mask = gym.make_vec("CartPole-v1", 3), [False, True, False]
    envs.reset(seed=0)
    before, *_ = envs.step(np.zeros(3, int))
    after, _ = envs.reset(options={"reset_mask": np.array(mask)})
    restarted = (before != after).any(axis=1).tolist()
    print(f"seen: restarted {restarted}\nexpected: restarted {mask}")
    sys.exit(restarted != mask)
