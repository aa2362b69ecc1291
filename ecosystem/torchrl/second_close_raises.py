"""A second close raises, unless it is given raise_if_closed=False."""

import sys
from functools import partial

from torchrl.envs import GymEnv, SerialEnv

CLAUSES = ["lifecycle/close-may-be-repeated"]


if __name__ == "__main__":
    env = SerialEnv(2, partial(GymEnv, "CartPole-v1"))
    env.reset()
    env.close()
    seen = "no error"
    try:
        env.close()
    except Exception as error:
        seen = repr(error)
    print(f"seen: {seen}\nexpected: no error")
    sys.exit(seen != "no error")
