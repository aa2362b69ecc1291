"""A row of ParallelEnv gets its action in the shared buffer, which the next step overwrites."""

import sys

import torch
from torchrl.envs import ParallelEnv, PendulumEnv

CLAUSES = ["ownership/given-actions-stay-put"]


class Smooth(PendulumEnv):
    """Charges for the change of its action."""

    last = 0

    def _step(self, tensordict):
        change, self.last = tensordict["action"] - self.last, tensordict["action"]
        return super()._step(tensordict).set("reward", -change.abs())


if __name__ == "__main__":
    env = ParallelEnv(1, Smooth, mp_start_method="fork")
    state = env.reset()
    for action in (1.0, -1.0):
        stepped, state = env.step_and_maybe_reset(state.set("action", torch.full((1, 1), action)))
    env.close()
    cost = stepped["next", "reward"].abs().item()
    print(f"seen: going from 1 to -1 costs {cost}\nexpected: 2.0")
    sys.exit(cost != 2)
