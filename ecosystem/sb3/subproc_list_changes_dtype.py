"""SubprocVecEnv stacks list observations as float64, where DummyVecEnv follows the space."""

import sys

import gymnasium as gym
from stable_baselines3.common.vec_env import SubprocVecEnv

CLAUSES = ["nested-keys/array-likes-are-converted"]


class AsList(gym.ObservationWrapper):
    def observation(self, observation):
        return observation.tolist()


if __name__ == "__main__":
    workers = SubprocVecEnv([lambda: AsList(gym.make("Acrobot-v1"))])
    seen, expected = workers.reset().dtype, workers.observation_space.dtype
    workers.close()
    print(f"seen: {seen}\nexpected: {expected}")
    sys.exit(seen != expected)
