"""EnvPool does not check the number of actions."""

import sys

import envpool
import numpy as np

CLAUSES = ["lifecycle/wrong-length-is-refused"]

if __name__ == "__main__":
    envs = envpool.make_gymnasium("CartPole-v1", num_envs=4)
    envs.reset()
    try:
        envs.step(np.zeros(5, int))
    except Exception as error:
        print(f"seen: {error!r}\nexpected: an error")
    else:
        print("seen: 4 rows took 5 actions\nexpected: an error")
        sys.exit(1)
