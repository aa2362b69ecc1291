"""SerialEnv drops from the next state what a policy wrote under "next" without a spec."""

import sys
from functools import partial

import torch
from torchrl.envs import GymEnv, SerialEnv

CLAUSES = ["nested-keys/recurrent-state-survives-the-step"]


if __name__ == "__main__":
    env = SerialEnv(2, partial(GymEnv, "CartPole-v1"))
    state = env.rand_action(env.reset()).set(("next", "memory"), torch.ones(2, 1))
    _, state = env.step_and_maybe_reset(state)
    print(f"seen: {sorted(state.keys())}\nexpected: 'memory' among them")
    sys.exit("memory" not in state)
