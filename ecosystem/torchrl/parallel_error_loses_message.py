"""A sub-env's error ends its worker, and the caller of ParallelEnv is not told what it was."""

import sys
from functools import partial

import torch
from torchrl.envs import GymEnv, ParallelEnv

CLAUSES = ["lifecycle/error-keeps-its-message"]


if __name__ == "__main__":
    make = partial(GymEnv, "CartPole-v1", categorical_action_encoding=True)
    env = ParallelEnv(1, make, mp_start_method="fork")
    state = env.reset().set("action", torch.tensor([9]))  # CartPole says that it is invalid
    seen = "no error"
    try:
        env.step(state)
    except Exception as error:
        seen = repr(error)
    print(f"seen: {seen}\nexpected: an error that calls the action invalid")
    sys.exit("invalid" not in seen)
