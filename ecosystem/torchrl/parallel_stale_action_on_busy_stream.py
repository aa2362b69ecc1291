"""`step_and_maybe_reset` wakes the workers before the action has arrived. Needs a GPU.

`step` records an event and waits for it at that place.
"""

import sys

import torch
from tensordict import TensorDict
from torchrl.data import Composite, Unbounded
from torchrl.envs import EnvBase, ParallelEnv

CLAUSES = ["device/transfers-complete-before-use"]


class Echo(EnvBase):
    """Observes the action that it got."""

    def __init__(self):
        super().__init__(device="cuda:0")
        self.observation_spec = Composite(observation=Unbounded((1,)))
        self.action_spec = Unbounded((1,))

    def _reset(self, tensordict):
        return self.observation_spec.zero()

    def _step(self, tensordict):
        seen = {"observation": tensordict["action"].clone(), "reward": self.reward_spec.zero()}
        return TensorDict(seen, device=self.device).update(self.full_done_spec.zero())

    def _set_seed(self, seed):
        pass


if __name__ == "__main__":
    env = ParallelEnv(2, Echo, device="cuda:0", mp_start_method="spawn")
    state, seen = env.reset(), []
    for number in (1.0, 2.0, 3.0):
        state["action"] = torch.full((2, 1), number, device="cuda:0")
        torch.cuda._sleep(500_000_000)  # as a policy that keeps the GPU busy
        transition, state = env.step_and_maybe_reset(state)
        seen.append(transition["next", "observation"][0].item())
    env.close()
    print(f"row 0 got the actions: {seen}\nexpected: [1.0, 2.0, 3.0]")
    sys.exit(seen != [1.0, 2.0, 3.0])
