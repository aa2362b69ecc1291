"""The step that only restarts a row pays 1 for it."""

import sys

import gymnasium as gym
import numpy as np

CLAUSES = ["reset/next-step-pays-nothing"]

if __name__ == "__main__":
    envs = gym.make_vec("phys2d/CartPole-v1", 1, max_episode_steps=1)
    envs.reset(seed=0)
    ending, restart = (envs.step(np.array([0])) for _ in range(2))
    print(f"seen: after truncated={ending[3]}, the reward {restart[1]}\nexpected: [0.]")
    sys.exit(bool(ending[3][0] and restart[1][0]))
