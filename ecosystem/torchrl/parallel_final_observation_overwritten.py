"""ParallelEnv copies the final observation only after the reset, which may have overwritten it."""

import sys

import torch
from tensordict import TensorDict
from torchrl.data import Composite, Unbounded
from torchrl.envs import EnvBase, ParallelEnv

CLAUSES = ["ownership/final-observation-survives-reuse"]


class OneStep(EnvBase):
    """Returns its own tensor, which is 0 after a reset and 1 after a step."""

    def __init__(self):
        super().__init__()
        self.observation_spec, self.action_spec = Composite(x=Unbounded((1,))), Unbounded((1,))
        self.x = torch.zeros(1)

    def _set_seed(self, seed):
        pass

    def _reset(self, tensordict):
        return TensorDict(x=self.x.fill_(0))

    def _step(self, tensordict):
        return TensorDict(x=self.x.fill_(1), reward=torch.ones(1), done=torch.tensor([True]))


if __name__ == "__main__":
    env = ParallelEnv(1, OneStep, mp_start_method="fork")
    transition, _ = env.step_and_maybe_reset(env.rand_action(env.reset()))
    env.close()
    seen = transition["next", "x"].item()
    print(f"seen: the final observation {seen}\nexpected: 1.0")
    sys.exit(seen != 1)
