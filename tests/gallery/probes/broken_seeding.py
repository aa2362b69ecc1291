"""Faults in seeds and random streams."""

import numpy as np
from gymnasium.vector import SyncVectorEnv

from gallery.probes import batch, correct
from vecspec.adapters.gymnasium import GymnasiumAdapter


class SeedZeroIgnored(batch.Wrapped):
    """A wrapper takes seed 0 for no seed."""

    def reset(self, *, seed=None, options=None):
        return self.env.reset(
            seed=None if np.isscalar(seed) and not seed else seed, options=options
        )


class WorkerSeedsOverlap(correct.WorkerProcesses):
    """A worker offsets the seed by its own number and not by its first row."""

    def spread(self, seed):
        return [seed + worker + index for worker, index in self.places]


class SeedListUsesFirstEntry(batch.Batch):
    """A list of seeds is replaced by its first entry plus the row."""

    def seeds(self, seed):
        seeds = super().seeds(seed)
        return seeds if None in seeds else self.spread(seeds[0])


class RepeatedSeedSkipped(batch.Batch):
    """A row is not reseeded with the seed that it was last given."""

    def prepare(self):
        self.given = {}

    def restart(self, row, seed=None, options=None):
        if seed == self.given.get(row):
            seed = None
        elif seed is not None:
            self.given[row] = seed
        return super().restart(row, seed, options)


class UnseededRowsShareStream(batch.Batch):
    """Rows that were never seeded start from copies of one generator."""

    def prepare(self):
        entropy = np.random.SeedSequence().entropy
        for env in self.envs:
            env.np_random = np.random.default_rng(entropy)


class _RemembersSeeds(batch.Batch):
    def prepare(self):
        self.given = [None] * self.num_envs

    def restart(self, row, seed=None, options=None):
        if seed is not None:
            self.given[row] = seed
        return super().restart(row, seed, options)


class AutoresetRepeatsSeed(_RemembersSeeds):
    """An autoreset passes the last seed again, so every episode is the same."""

    def autoreset(self, row):
        return self.restart(row, self.given[row])


class UnseededResetRepeatsSeed(_RemembersSeeds):
    """A reset without a seed passes the last seed again."""

    def seeds(self, seed):
        return list(self.given) if seed is None else super().seeds(seed)


class SeedsNumpyGlobally(batch.Batch):
    """Seeding also seeds NumPy's global generator."""

    def spread(self, seed):
        np.random.seed(seed % 2**32)
        return super().spread(seed)


class SeedMultipliedByRow(batch.Batch):
    """Row i gets seed * (i + 1), so seed 0 gives every row the same stream."""

    def spread(self, seed):
        return [seed * (row + 1) for row in self.rows]


class MaskedResetSeedsByPosition(batch.Batch):
    """A masked reset numbers its seeds over the chosen rows and not over the batch."""

    def reset(self, *, seed=None, options=None):
        mask = self.split_options(options)[0]
        if mask is not None and np.isscalar(seed):
            seed = [seed + int(np.sum(mask[:row])) for row in self.rows]
        return super().reset(seed=seed, options=options)


class SeedDroppedBeyondFirstRows(batch.Batch):
    """Only the rows of the first worker, which holds four, are seeded."""

    def spread(self, seed):
        return [seed + row if row < 4 else None for row in self.rows]


class SeedsCutTo32Bits(batch.Batch):
    """Seeds cross in a uint32 buffer."""

    def spread(self, seed):
        return [one % 2**32 for one in super().spread(seed)]


class RowsRebuiltNowAndThen(batch.Batch):
    """Against leaks, every tenth autoreset builds the sub-env anew, which loses its stream."""

    def build(self, env_fns):
        self.env_fns, self.autoresets = env_fns, 0
        return super().build(env_fns)

    def autoreset(self, row):
        self.autoresets += 1
        if self.autoresets % 10 == 0:
            self.envs[row].close()
            self.envs[row] = self.env_fns[row]()
        return super().autoreset(row)


class ActionSpacesAreNotSeeded(GymnasiumAdapter):
    """It draws random actions from the rows' own spaces, which its seed does not reach."""

    def __init__(self, env_fns):
        super().__init__(SyncVectorEnv(env_fns))

    def sample_actions(self):
        return [env.action_space.sample() for env in self.env.envs]


class RowNumbersReplaceTheSeed(batch.Batch):
    """Each row is seeded with its number, whatever the seed."""

    def spread(self, seed):
        return list(self.rows)
