"""Faults of wrappers around a correct batch."""

from gallery.probes import batch, correct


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
