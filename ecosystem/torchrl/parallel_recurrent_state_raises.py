"""ParallelEnv.step_and_maybe_reset raises on an entry under "next" that has no spec."""

import sys
from functools import partial

import torch
from torchrl.envs import GymEnv, ParallelEnv

CLAUSES = ["nested-keys/recurrent-state-survives-the-step"]


if __name__ == "__main__":
    env = ParallelEnv(2, partial(GymEnv, "CartPole-v1"), mp_start_method="fork")
    state = env.rand_action(env.reset()).set(("next", "memory"), torch.ones(2, 1))
    seen = "no error"
    try:
        env.step_and_maybe_reset(state)
    except Exception as error:
        seen = repr(error)
    env.close()
    print(f"seen: {seen}\nexpected: no error")
    sys.exit(seen != "no error")
