"""Faults in who owns an array, a dictionary or a space."""

import itertools

import numpy as np
from gymnasium import spaces

from gallery.probes import batch, correct


class DictObservationsCopiedShallowly(correct.LendsBuffers):
    """Copies only the outer container, so the leaves of a Dict or Tuple are rewritten later."""

    copy = True

    def observations(self):
        lent = super().observations()
        return lent if isinstance(lent, tuple) else lent.copy()


class RewardBuffersAlternate(batch.Batch):
    """Rewards alternate between two arrays, so they are rewritten two steps later."""

    def prepare(self):
        self.buffers = [np.zeros(self.num_envs), np.zeros(self.num_envs)]

    def rewards(self, rewards):
        self.buffers.reverse()
        self.buffers[0][:] = rewards
        return self.buffers[0]


class FinalObservationAliased(batch.SameStepBatch):
    """`final_obs` is the sub-env's own array, which a sub-env that reuses it then overwrites."""

    def prepare(self):
        self.raw = {}

    def record(self, row, observation):
        self.raw[row] = observation
        super().record(row, observation)

    def final(self, row, outcome):
        return {**super().final(row, outcome), "final_obs": self.raw[row]}


class AutoresetReadsReturnedFlags(batch.Batch):
    """Autoresets are decided from the returned flag arrays, so writing to them changes the env."""

    returned = None

    def flags(self, terminated, truncated):
        self.returned = super().flags(terminated, truncated)
        self.restarted = set()
        return self.returned

    def cancel_autoresets(self, rows, masked):
        super().cancel_autoresets(rows, masked)
        if self.returned is not None:
            self.restarted.update(rows)

    def step_rows(self, actions):
        if self.returned is not None:
            done = np.logical_or(*self.returned)
            self.pending = [done[row] and row not in self.restarted for row in self.rows]
        return super().step_rows(actions)


class ActionsOverwritten(batch.Wrapped):
    """A wrapper uses the caller's float actions as scratch space for an action cost."""

    def step(self, actions):
        result = self.env.step(actions)
        batch.map_leaves(self.square, self.single_action_space, actions)
        return result

    def square(self, space, leaf):
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f":
            with np.errstate(over="ignore"):
                np.square(leaf, out=leaf)


class MaskPoppedFromOptions(batch.Batch):
    """A masked reset removes the mask from the caller's options."""

    def split_options(self, options):
        return (options or {}).pop("reset_mask", None), options


class MaskClearedInPlace(batch.Batch):
    """A masked reset ticks off the rows in the caller's mask."""

    def masked_rows(self, mask):
        rows = super().masked_rows(mask)
        np.asarray(mask)[rows] = False
        return rows


class ModeWrittenIntoSubEnvMetadata(batch.SameStepBatch):
    """The autoreset mode is written into the sub-env's metadata, which its class shares."""

    def declare(self):
        self.envs[0].metadata["autoreset_mode"] = self.mode
        return self.envs[0].metadata


class SubEnvBoundsWidened(batch.Batch):
    """Construction loosens the float bounds of row 0's own observation space."""

    def prepare(self):
        for space in batch.subspaces(self.single_observation_space):
            if isinstance(space, spaces.Box) and space.dtype.kind == "f":
                space.low[...], space.high[...] = -np.inf, np.inf


_PENDING_BY_WIDTH = {}


class InstancesSharePendingAutoresets(batch.Batch):
    """Instances of one width share their list of pending autoresets."""

    def prepare(self):
        self.pending = _PENDING_BY_WIDTH.setdefault(self.num_envs, self.pending)


class FinalInfoAliased(batch.SameStepBatch):
    """`final_info` is the sub-env's own dict, which a sub-env that reuses it then overwrites."""

    def own_info(self, info):
        self.raw = info
        return super().own_info(info)

    def final(self, row, outcome):
        return {**super().final(row, outcome), "final_info": self.raw}


class SingleRowIsNotCopied(batch.Batch):
    """With one row, the batch is a view of the array that the sub-env returned."""

    def record(self, row, observation):
        super().record(row, observation)
        self.returned = observation

    def observations(self):
        if self.num_envs == 1 and isinstance(self.returned, np.ndarray):
            return self.returned[None]
        return super().observations()


class ActionsClippedInPlace(batch.Batch):
    """The caller's own array is clipped, which shows only with actions beyond the bounds."""

    def deal(self, actions):
        dealt, space = super().deal(actions), self.single_action_space
        if isinstance(space, spaces.Box):
            np.clip(actions, space.low, space.high, out=actions)
        return dealt


class ActionBuffersAlternate(batch.Batch):
    """Sub-envs get views of two buffers in turn, so a kept action changes two steps later."""

    def prepare(self):
        self.buffers = [None, None]

    def deal(self, actions):
        dealt = super().deal(actions)
        if not isinstance(self.single_action_space, spaces.Box):
            return dealt
        self.buffers.reverse()
        if self.buffers[0] is None:
            self.buffers[0] = np.array(dealt)
        self.buffers[0][...] = dealt
        return list(self.buffers[0])


class OptionsCopiedShallowly(batch.Batch):
    """Each row gets a dict of its own, and the dicts inside it are shared."""

    def options_for(self, row, options):
        return options and dict(options)


class InfosCopiedShallowly(batch.SameStepBatch):
    """An info's dict is copied, and the arrays and lists in it stay the sub-env's."""

    def own_info(self, info):
        return dict(info)


class ThirdInstanceSharesWithFirst(batch.Batch):
    """Two lists of pending autoresets are handed out in turn."""

    lists = itertools.cycle([{}, {}])

    def prepare(self):
        self.pending = next(self.lists).setdefault(self.num_envs, self.pending)
