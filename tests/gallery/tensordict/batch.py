"""The correct TensorDict subject that the broken ones start from."""

import torch
from tensordict import LazyStackedTensorDict

from vecspec.reference import BatchedEnv, step_mdp


class Batch(BatchedEnv):
    def __init__(self, td_env_fns, device=None):
        makers = [lambda make=make: self.altered(make()) for make in td_env_fns]
        super().__init__(makers, num_workers=0, device=device)

    def altered(self, row):
        return row

    def promoted(self, transition):
        keys = {"action_keys": self.action_keys, "reward_keys": self.reward_keys}
        return step_mdp(transition, done_keys=self.done_keys, **keys).apply(torch.clone)

    def step_and_reset(self, tensordict, rows_to_reset):
        """`step_and_maybe_reset`, with a root mask of the caller's choice."""
        transition = self.step(tensordict)
        state, mask = self.promoted(transition), rows_to_reset(transition["next"])
        return transition, self.reset(state.set("_reset", mask)) if mask.any() else state

    @property
    def nested_flags(self):
        return [key for key in self.done_keys if isinstance(key, tuple) and key[-1] == "done"]


def is_lazy(data):
    return isinstance(data, LazyStackedTensorDict)


def masks_in(tensordict):
    if tensordict is None or is_lazy(tensordict):
        return []
    return [key for key in tensordict.keys(True, True) if "_reset" in (key, key[-1])]


def by_row(mask):
    return mask.flatten(1).any(1, keepdim=True)
