"""EnvPool refuses a `reset_mask` in which no row is set."""

import sys

import envpool
import numpy as np

CLAUSES = ["reset/empty-mask-is-accepted"]

if __name__ == "__main__":
    envs = envpool.make_gymnasium("CartPole-v1", num_envs=2)
    envs.reset()
    try:
        envs.reset(options={"reset_mask": np.zeros(2, bool)})
    except ValueError as error:
        print(f"seen: {error!r}\nexpected: nothing happens")
        sys.exit(1)
    print("seen: nothing happens\nexpected: nothing happens")
