"""JAX envs with one fault each."""

import numpy as np

from gallery.dialects.correct_functional import BraxStyle, GymnaxStyle


class CountsOnSelf(GymnaxStyle):
    """Its reward decays with a count of steps that is kept in Python."""

    steps = 0

    def step(self, key, state, action, params):
        self.steps += 1
        observation, state, reward, *rest = super().step(key, state, action, params)
        return observation, state, reward / self.steps, *rest


class DrawsFromNumPy(GymnaxStyle):
    """Its strength comes from NumPy's generator, which no key reaches."""

    def __init__(self, num_envs):
        self.default_params = np.random.uniform(0.5, 1)


class WritesToItsState(GymnaxStyle):
    """Notes the action in the dict that it was given, and never reads it again."""

    def step(self, key, state, action, params):
        result = super().step(key, state, action, params)
        state["action"] = action
        return result


class CentresTheRewards(BraxStyle):
    """Takes the mean of the batch off each reward."""

    def pay(self, reward):
        return reward - reward.mean()
