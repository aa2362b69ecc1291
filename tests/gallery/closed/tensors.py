"""Closed simulators that return torch tensors."""

import threading

import torch

from gallery.closed import sim


class Tensors(sim.Pucks):
    """Correct: it takes and returns tensors."""

    def __init__(self, num_envs, device="cpu"):
        super().__init__(num_envs)
        self.device = device

    def send(self, array):
        return torch.as_tensor(array, device=self.device)

    def reset(self, *, seed=None, options=None):
        observations, infos = super().reset(seed=seed, options=options)
        return self.send(observations), infos

    def step(self, actions):
        *results, infos = super().step(actions.cpu().numpy())
        return *map(self.send, results), infos


class RewardsOnAnotherDevice(Tensors):
    """The rewards are made on a device of their own."""

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, rewards.to("meta"), *rest


class ReturnsBeforeTheCopyIsDone(Tensors):
    """A thread is still copying the rewards when the step returns."""

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        target = torch.zeros_like(rewards)
        threading.Timer(0.1, target.copy_, [rewards]).start()
        return observations, target, *rest
