"""On a step at which one row restarts, every other row keeps its old state, and is paid for it."""

import sys

import gymnasium as gym
import numpy as np

CLAUSES = ["heterogeneous/rows-keep-their-own-schedule"]

if __name__ == "__main__":
    envs = gym.make_vec("phys2d/CartPole-v1", 2)
    envs.reset(seed=0)
    step, ended = 0, [False, False]
    while not ended[0]:  # row 0 is pushed one way until it falls, and row 1 to and fro
        before, _, ended, _, _ = envs.step(np.array([0, (step := step + 1) % 2]))
    after, *_ = envs.step(np.array([0, 0]))
    print(f"seen: row 1 goes from {before[1]} to {after[1]}\nexpected: it moves")
    sys.exit(bool((before[1] == after[1]).all()))
