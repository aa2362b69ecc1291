"""The autoreset overwrites `terminal_observation` if the sub-env returns a view of its state."""

import sys

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

CLAUSES = ["ownership/final-observation-survives-reuse"]


def screen():
    """Each observation is drawn into the one array, as a frame buffer is."""
    env = gym.make("MountainCar-v0", max_episode_steps=1, disable_env_checker=True)
    pixels = np.zeros(2, np.float32)
    return gym.wrappers.TransformObservation(env, lambda o: np.positive(o, out=pixels), None)


if __name__ == "__main__":
    speeds = []
    for venv in (DummyVecEnv([screen]), SubprocVecEnv([screen])):
        venv.reset()
        (info,) = venv.step(np.array([2]))[3]
        speeds.append(float(info["terminal_observation"][1]))
        venv.close()
    print(f"seen: final speeds of {speeds}\nexpected: not 0, which is the speed after a reset")
    sys.exit(0 in speeds)
