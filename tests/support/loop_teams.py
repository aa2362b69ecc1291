"""A multi-agent TorchRL row for the tests of the loops."""

import torch
from tensordict import TensorDict
from torchrl.data import Categorical, Composite, Unbounded
from torchrl.envs import EnvBase


def flags(*shape):
    names = ("done", "terminated", "truncated")
    return {name: Categorical(2, shape=(*shape, 1), dtype=torch.bool) for name in names}


class Team(EnvBase):
    """Counts its steps. The first agent is done at `agent_limit`, and the root at `limit`.

    With `limit=None` there is no root flag.
    """

    def __init__(self, limit, agent_limit=99, agents=2):
        super().__init__(device="cpu")
        self.limit, self.agent_limit, self.agents, self.steps = limit, agent_limit, agents, 0

        def group(**specs):
            return Composite(specs, shape=(agents,))

        self.observation_spec = Composite(agents=group(count=Unbounded((agents, 1))))
        action = Categorical(3, shape=(agents,))
        self.action_spec = Composite(agents=group(action=action))
        self.reward_spec = Composite(agents=group(reward=Unbounded((agents, 1))))
        self.done_spec = Composite(agents=group(**flags(agents)), **(flags() if limit else {}))

    def observe(self):
        result = self.full_done_spec.zero()
        result["agents", "count"] = torch.full((self.agents, 1), float(self.steps))
        for name in ("done", "terminated"):
            result["agents", name][0] = self.steps >= self.agent_limit
            if self.limit:
                result[name][:] = self.steps >= self.limit
                result["agents", name] |= result[name]
        return TensorDict(result, [], device="cpu")

    def _reset(self, tensordict=None, **options):
        self.steps = 0
        return self.observe()

    def _step(self, tensordict):
        self.steps += 1
        reward = tensordict["agents", "action"].float().unsqueeze(-1)
        return self.observe().set(("agents", "reward"), reward)

    def _set_seed(self, seed):
        pass


def team_policy(state):
    for row in getattr(state, "tensordicts", [state]):
        row["agents", "action"] = row["agents", "count"][..., 0].long() % 3
    return state
