"""ParallelEnv raises IndexError when "_reset" is false for every row."""

import sys
from functools import partial

import torch
from torchrl.envs import GymEnv, ParallelEnv

CLAUSES = ["reset/empty-mask-is-accepted"]


if __name__ == "__main__":
    env = ParallelEnv(2, partial(GymEnv, "CartPole-v1"), mp_start_method="fork")
    state = env.reset().set("_reset", torch.zeros(2, 1, dtype=torch.bool))
    seen = "no error"
    try:
        env.reset(state)
    except Exception as error:
        seen = repr(error)
    env.close()
    print(f"seen: {seen}\nexpected: no error")
    sys.exit(seen != "no error")
