"""A batched env steps its sub-envs before any reset, if they do not object themselves."""

import sys

import torch
from tensordict import TensorDict
from torchrl.data import Composite, Unbounded
from torchrl.envs import EnvBase, SerialEnv

CLAUSES = ["lifecycle/step-before-reset-is-refused"]


class Lenient(EnvBase):
    def __init__(self):
        super().__init__()
        self.observation_spec, self.action_spec = Composite(x=Unbounded((1,))), Unbounded((1,))

    def _set_seed(self, seed):
        pass

    def _reset(self, tensordict):
        return self.observation_spec.zero()

    def _step(self, tensordict):
        return TensorDict(x=torch.ones(1), reward=torch.ones(1), done=torch.tensor([False]))


if __name__ == "__main__":
    env = SerialEnv(2, Lenient)
    seen = "no error"
    try:
        env.step(env.rand_action())
    except Exception as error:
        seen = repr(error)
    print(f"seen: {seen}\nexpected: an error")
    sys.exit(seen == "no error")
