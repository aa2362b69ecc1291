"""A call after close builds new sub-envs in silence."""

import sys
from functools import partial

from torchrl.envs import GymEnv, SerialEnv

CLAUSES = ["lifecycle/use-after-close-is-refused"]


if __name__ == "__main__":
    env = SerialEnv(2, partial(GymEnv, "CartPole-v1"))
    env.reset()
    env.close()
    seen = "no error"
    try:
        env.reset()
    except Exception as error:
        seen = repr(error)
    print(f"seen: {seen}\nexpected: an error")
    sys.exit(seen == "no error")
