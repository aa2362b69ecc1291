"""A second close raises AssertionError. Its docstring says that it is called only once."""

import sys

from gymnasium.envs.classic_control import PendulumEnv
from tianshou import env

CLAUSES = ["lifecycle/close-may-be-repeated"]


def survives(venv):
    venv.close()
    try:
        venv.close()
    except AssertionError as error:
        print("seen:", error)
        return False
    return True


if __name__ == "__main__":
    kinds = env.DummyVectorEnv, env.SubprocVectorEnv, env.ShmemVectorEnv
    failed = [kind for kind in kinds if not survives(kind([PendulumEnv]))]
    print("expected: the second close does nothing")
    sys.exit(bool(failed))
