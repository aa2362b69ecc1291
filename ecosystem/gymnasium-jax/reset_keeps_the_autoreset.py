"""A row that had just ended is restarted again by the first step after a reset."""

import sys

import gymnasium as gym
import numpy as np

CLAUSES = ["reset/full-reset-cancels-autoreset"]

if __name__ == "__main__":
    envs, firsts = gym.make_vec("phys2d/CartPole-v1", 1, max_episode_steps=1), []
    for _ in range(2):
        envs.reset(seed=0)
        firsts.append(envs.step(np.array([0]))[0].tolist())
    print(f"seen: the first step gives {firsts[1]}\nexpected: {firsts[0]}, as on a new env")
    sys.exit(firsts[0] != firsts[1])
