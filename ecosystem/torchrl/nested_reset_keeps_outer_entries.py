"""With done flags only in a group, a reset leaves the observations outside that group stale."""

import sys

import torch
from tensordict import TensorDict
from torchrl.data import Categorical, Composite, Unbounded
from torchrl.envs import EnvBase, SerialEnv

CLAUSES = ["reset/nested-reset-renews-outer-entries"]


class OneStep(EnvBase):
    """Its "world" is 0 after a reset and 1 after a step."""

    def __init__(self):
        super().__init__()
        self.observation_spec = Composite(world=Unbounded((1,)))
        self.action_spec = Unbounded((1,))
        self.done_spec = Composite(agent=Composite(done=Categorical(2, (1,), dtype=torch.bool)))

    def _set_seed(self, seed):
        pass

    def _reset(self, tensordict):
        return self.observation_spec.zero().update(self.full_done_spec.zero())

    def _step(self, tensordict):
        flags = {"done": torch.tensor([True]), "terminated": torch.tensor([True])}
        return TensorDict(world=torch.ones(1), reward=torch.ones(1), agent=flags)


if __name__ == "__main__":
    env = SerialEnv(2, OneStep)
    _, state = env.step_and_maybe_reset(env.rand_action(env.reset()))
    seen = state["world"].flatten().tolist()
    print(f"seen: world {seen} after the restart\nexpected: world [0.0, 0.0]")
    sys.exit(any(seen))
