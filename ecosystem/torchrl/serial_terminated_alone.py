"""SerialEnv never restarts a sub-env whose step writes "terminated" and no "done"."""

import sys

import torch
from tensordict import TensorDict
from torchrl.data import Composite, Unbounded
from torchrl.envs import EnvBase, SerialEnv

CLAUSES = ["reset/terminated-alone-ends-episode"]


class TwoSteps(EnvBase):
    def __init__(self):
        super().__init__()
        self.observation_spec = Composite(count=Unbounded((1,)))
        self.action_spec = Unbounded((1,))

    def _set_seed(self, seed):
        pass

    def _reset(self, tensordict):
        return self.observation_spec.zero()

    def _step(self, tensordict):
        count = tensordict["count"] + 1
        return TensorDict(count=count, reward=torch.ones(1), terminated=count >= 2)


if __name__ == "__main__":
    data = SerialEnv(2, TwoSteps).rollout(5, break_when_any_done=False)
    seen, expected = data["next", "count"][0].flatten().tolist(), [1.0, 2.0, 1.0, 2.0, 1.0]
    print(f"seen: {seen}\nexpected: {expected}")
    sys.exit(seen != expected)
