"""SerialEnv never promotes to the next state a nested observation that only some rows have."""

import sys
from functools import partial

import torch
from tensordict import TensorDict
from torchrl.data import Composite, Unbounded
from torchrl.envs import EnvBase, SerialEnv

CLAUSES = ["heterogeneous/unlike-rows-are-kept-exactly"]


class Sensors(EnvBase):
    """Each sensor reads 0 after a reset and 1 after a step."""

    def __init__(self, names):
        super().__init__()
        sensors = Composite({name: Unbounded((1,)) for name in names})
        self.observation_spec, self.action_spec = Composite(sensors=sensors), Unbounded((1,))

    def _set_seed(self, seed):
        pass

    def _reset(self, tensordict):
        return self.observation_spec.zero()

    def _step(self, tensordict):
        sensors = self.observation_spec["sensors"].zero().apply(torch.ones_like)
        return TensorDict(sensors=sensors, reward=torch.ones(1), done=torch.tensor([False]))


if __name__ == "__main__":
    env = SerialEnv(2, [partial(Sensors, ["a"]), partial(Sensors, ["a", "b"])])
    _, state = env.step_and_maybe_reset(env.rand_action(env.reset()))
    seen = {name: value.item() for name, value in state[1]["sensors"].items()}
    print(f"seen: {seen}\nexpected: 1.0 for both a and b")
    sys.exit(seen != {"a": 1.0, "b": 1.0})
