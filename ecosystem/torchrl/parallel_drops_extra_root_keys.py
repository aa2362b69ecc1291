"""ParallelEnv.step_and_maybe_reset drops root keys that have no spec; SerialEnv keeps them."""

import sys
from functools import partial

import torch
from torchrl.envs import GymEnv, ParallelEnv

CLAUSES = ["nested-keys/extra-root-keys-pass-through"]


if __name__ == "__main__":
    env = ParallelEnv(2, partial(GymEnv, "CartPole-v1"), mp_start_method="fork")
    _, state = env.step_and_maybe_reset(env.rand_action(env.reset()).set("goal", torch.ones(2, 1)))
    env.close()
    print(f"seen: {sorted(state.keys())}\nexpected: 'goal' among them")
    sys.exit("goal" not in state)
