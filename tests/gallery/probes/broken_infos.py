"""Faults in infos and in episode statistics."""

import numpy as np

from gallery.probes import batch, correct


class InfoDtypeFromFirstRow(batch.Batch):
    """An info column takes the first row's dtype, so an int there cuts later floats."""

    def column_dtype(self, arrays):
        return arrays[0].dtype


class NestedInfoMaskAlwaysTrue(batch.Batch):
    """Inside a nested info, every row is marked as having every key."""

    def merge_nested(self, infos):
        merged = super().merge_nested(infos)
        for key in {key for info in infos for key in info}:
            merged[f"_{key}"][:] = True
        return merged


class InfoOutlivesItsStep(batch.Batch):
    """A row's info is updated rather than replaced, so a key stays until the episode ends."""

    def prepare(self):
        self.infos = {}

    def restart(self, row, seed=None, options=None):
        self.infos[row] = {}
        return super().restart(row, seed, options)

    def advance(self, row, action):
        outcome = super().advance(row, action)
        self.infos[row].update(outcome.info)
        return outcome._replace(info=batch.own(self.infos[row]))


class MaskedResetInfosPacked(batch.Batch):
    """A masked reset puts the chosen rows' infos in the first rows."""

    def reset(self, *, seed=None, options=None):
        self.packing = True
        return super().reset(seed=seed, options=options)

    def step(self, actions):
        self.packing = False
        return super().step(actions)

    def merge(self, infos):
        return super().merge(sorted(infos, key=lambda info: self.packing and not info))


class StatisticsSkipFirstStep(correct.SameStepEpisodeStatistics):
    """In same-step mode, statistics leave out the step after an autoreset."""

    def prepare(self):
        super().prepare()
        self.skip = set()

    def restart(self, row, seed=None, options=None):
        self.skip.discard(row)
        return super().restart(row, seed, options)

    def autoreset(self, row):
        info = super().autoreset(row)
        self.skip.add(row)
        return info

    def advance(self, row, action):
        outcome = super().advance(row, action)
        if row in self.skip:
            self.skip.remove(row)
            self.earned[row].clear()
        return outcome


class InfoMaskFollowsTruth(batch.Batch):
    """An info value of 0 or False is marked as absent."""

    def presence(self, values):
        zero = [row for row, value in values.items() if np.isscalar(value) and not value]
        return super().presence(values.keys() - zero)


class NestedInfosDropped(batch.Batch):
    """Only flat info values cross; a nested dict is left out."""

    def own_info(self, info):
        return {key: batch.own(value) for key, value in info.items() if not isinstance(value, dict)}


class NoneInfosAbsent(batch.Batch):
    """`None` marks a missing value on the way, so an info that is `None` is lost."""

    def presence(self, values):
        return super().presence([row for row, value in values.items() if value is not None])


class UnderscoreKeysTakenForMasks(batch.Batch):
    """An info key that begins with an underscore is left out."""

    def own_info(self, info):
        return {key: batch.own(value) for key, value in info.items() if key[0] != "_"}


class RaggedInfosPadded(batch.Batch):
    """The shorter arrays of an info key are filled up with zeros."""

    def column(self, values):
        if all(isinstance(value, np.ndarray) for value in values.values()):
            longest = max(map(len, values.values()))
            values = {row: np.pad(one, (0, longest - len(one))) for row, one in values.items()}
        return super().column(values)


class RaggedInfosRefused(batch.Batch):
    """The arrays of an info key are stacked, which raises if their shapes differ."""

    def column(self, values):
        if all(isinstance(value, np.ndarray) for value in values.values()):
            np.stack(list(values.values()))
        return super().column(values)


class NumbersAsObjects(batch.Batch):
    """Every info comes in an array of objects."""

    def column(self, values):
        return self.object_column(values)


class LargeIntegersRounded(batch.Batch):
    """A column takes NumPy's common type, which is a float for an integer beside one."""

    def column_dtype(self, arrays):
        return np.result_type(*arrays)
