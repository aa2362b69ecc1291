"""A reset of no rows raises IndexError, where it could do nothing."""

import sys

import gymnasium as gym
from tianshou import env

CLAUSES = ["reset/empty-mask-is-accepted"]

if __name__ == "__main__":
    errors = []
    for kind in (env.DummyVectorEnv, env.SubprocVectorEnv, env.ShmemVectorEnv):
        venv = kind([lambda: gym.make("CartPole-v1")])
        try:
            venv.reset([])
        except IndexError as error:
            errors.append(f"{kind.__name__}: {error}")
        venv.close()
    print("seen:", errors, "\nexpected: no error")
    sys.exit(bool(errors))
