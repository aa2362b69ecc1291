"""Rows with a device and a uint16, uint32 or uint64 observation cannot be batched."""

import sys

import torch
from torchrl.data import Composite, Unbounded
from torchrl.envs import EnvBase, SerialEnv

CLAUSES = ["nested-keys/accepts-every-dtype"]


class Depth(EnvBase):
    def __init__(self):
        super().__init__(device="cpu")
        self.observation_spec = Composite(depth=Unbounded((2,), dtype=torch.uint16))
        self.action_spec = Unbounded((1,))

    def _set_seed(self, seed):
        pass

    def _reset(self, tensordict):
        return self.observation_spec.zero()

    def _step(self, tensordict):
        return self.fake_tensordict()["next"]


if __name__ == "__main__":
    seen = "no error"
    try:
        SerialEnv(2, Depth).reset()
    except Exception as error:
        seen = repr(error)
    print(f"seen: {seen}\nexpected: no error")
    sys.exit(seen != "no error")
