"""EnvPool goes on stepping after `close`."""

import sys

import envpool
import numpy as np

CLAUSES = ["lifecycle/use-after-close-is-refused"]

if __name__ == "__main__":
    envs = envpool.make_gymnasium("CartPole-v1", num_envs=4)
    envs.reset()
    envs.close()
    try:
        envs.step(np.zeros(4, int))
    except Exception as error:
        print(f"seen: {error!r}\nexpected: an error")
    else:
        print("seen: the step returned\nexpected: an error")
        sys.exit(1)
