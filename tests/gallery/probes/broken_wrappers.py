"""Faults of wrappers around a correct batch."""

from dataclasses import replace

import numpy as np

from gallery.probes import batch, correct, meant
from vecspec.adapters.gymnasium import GymnasiumAdapter


class RefusesSeeds(batch.Wrapped):
    """Hands the seed to a method that the batch does not have."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.env.seed(seed)
        return self.env.reset(options=options)


class RefusesOptions(batch.Wrapped):
    """Knows the mask, and raises for any other option."""

    def reset(self, *, seed=None, options=None):
        if set(options or ()) - {"reset_mask"}:
            raise TypeError(f"unknown options: {options}")
        return self.env.reset(seed=seed, options=options)


class StatisticsIgnoreTheMask(batch.Wrapped):
    """Any reset starts the statistics of every row again."""

    inner = correct.EpisodeStatistics

    def reset(self, *, seed=None, options=None):
        result = self.env.reset(seed=seed, options=options)
        self.env.earned = [[] for _ in range(self.num_envs)]
        return result


class LimitStrikesLate(GymnasiumAdapter):
    """It declares a limit of 6 steps, and truncates after 7."""

    def __init__(self, env_fns):
        super().__init__(meant.limited(env_fns, 7))

    @property
    def traits(self):
        return replace(super().traits, time_limit=6)


class CentredKeepsTheOldBounds(batch.Wrapped):
    """It takes 2,048 off each observation, and declares the sub-envs' space."""

    def reset(self, *, seed=None, options=None):
        observations, infos = self.env.reset(seed=seed, options=options)
        return self.centred(observations), infos

    def step(self, actions):
        observations, *others = self.env.step(actions)
        return self.centred(observations), *others

    def centred(self, observations):
        return observations - 2048 if isinstance(observations, np.ndarray) else observations
