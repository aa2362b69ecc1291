"""SB3 steps sub-envs that were never reset, unless they refuse that themselves."""

import sys

import gymnasium as gym
from stable_baselines3.common import vec_env

CLAUSES = ["lifecycle/step-before-reset-is-refused"]


class Bandit(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(4)

    def step(self, arm):
        return 0, float(arm), False, False, {}


if __name__ == "__main__":
    stepped = []
    for name in ("DummyVecEnv", "SubprocVecEnv"):
        try:
            getattr(vec_env, name)([Bandit]).step([3])
            stepped.append(name)
        except Exception as error:
            print(f"{name} raised {error!r}")
    print(f"seen: {stepped} stepped\nexpected: an error from each")
    sys.exit(bool(stepped))
