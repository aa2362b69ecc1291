"""Rows and policies for the tests of the loops, simple enough to follow on paper."""

import functools

import gymnasium as gym
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

from support.loop_ticker import Ticker
from vecspec import reference

IDS = ("collector", "traj_ids")
MASK = ("collector", "mask")
VERSION = ("collector", "policy_version")


def ticker_fns(limits=(2, 3), **options):
    return [functools.partial(Ticker, limit, **options) for limit in limits]


def tickers(limits=(2, 3), num_workers=0, **options):
    return reference.BatchedEnv(ticker_fns(limits), num_workers=num_workers, **options)


class NoMasks(VectorWrapper):
    def reset(self, *, seed=None, options=None):
        assert options is None
        return super().reset(seed=seed)


def without_masks(fns, autoreset_mode=AutoresetMode.NEXT_STEP, **options):
    return NoMasks(SyncVectorEnv(fns, autoreset_mode=autoreset_mode, **options))


def cartpoles(rows=2):
    make = functools.partial(gym.make, "CartPole-v1", max_episode_steps=5)
    return reference.BatchedEnv([make] * rows, num_workers=0)


def by_observation(state):
    return state.set("action", state["observation"][..., 0].long() % 3)


class Constant(torch.nn.Module):
    """Its one weight is the action that it takes."""

    def __init__(self, action=0):
        super().__init__()
        self.action = torch.nn.Parameter(torch.tensor(float(action)))

    def forward(self, state):
        return state.set("action", self.action.long().expand(state.batch_size))


def flat(tensor):
    """`[rows, time, 1]` or `[rows, time]` as lists."""
    return tensor.reshape(tensor.shape[:2]).tolist()


def assert_same_leaves(ours, theirs):
    assert ours.batch_size == theirs.batch_size
    assert set(ours.keys(True, True)) == set(theirs.keys(True, True))
    for key, leaf in theirs.items(True, True):
        torch.testing.assert_close(ours[key], leaf, rtol=0, atol=0, msg=f"{key} differs")


def renamed(ids):
    """Trajectory ids as 0, 1, 2, ... in order of first appearance."""
    names = {}
    numbers = [names.setdefault(each, len(names)) for each in ids.flatten().tolist()]
    return torch.tensor(numbers).reshape(ids.shape)
