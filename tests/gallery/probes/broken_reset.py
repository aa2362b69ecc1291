"""Faults in full and masked resets, and in their options."""

import threading

import numpy as np

from gallery.probes import batch


class FullResetKeepsPendingAutoreset(batch.Batch):
    """A full reset leaves an autoreset pending, so the next step restarts the row again."""

    def cancel_autoresets(self, rows, masked):
        if masked:
            super().cancel_autoresets(rows, masked)


class FullResetRestartsTwice(batch.Batch):
    """An unseeded full reset restarts a row that had just ended twice."""

    def reset(self, *, seed=None, options=None):
        if seed is None and self.split_options(options)[0] is None and not self.closed:
            for row in np.flatnonzero(self.pending):
                self.autoreset(row)
        return super().reset(seed=seed, options=options)


class MaskOutlivesItsReset(batch.Batch):
    """A full reset straight after a masked one reuses the mask; only a step forgets it."""

    mask = None

    def split_options(self, options):
        mask, options = super().split_options(options)
        if mask is None:
            mask, self.mask = self.mask, None
        else:
            self.masked_rows(mask)
            self.mask = np.array(mask)
        return mask, options

    def step_rows(self, actions):
        self.mask = None
        return super().step_rows(actions)


class MaskIgnored(batch.Batch):
    """Accepts a reset mask and restarts every row."""

    def masked_rows(self, mask):
        super().masked_rows(mask)
        return self.rows


class MaskedResetHangs(batch.Batch):
    """A masked reset that leaves rows out waits for ever for their answers."""

    def cancel_autoresets(self, rows, masked):
        if 0 < len(rows) < self.num_envs:
            threading.Event().wait()
        super().cancel_autoresets(rows, masked)


class EmptyMaskRaises(batch.Batch):
    """An all-false mask raises."""

    def masked_rows(self, mask):
        if rows := super().masked_rows(mask):
            return rows
        raise ValueError("reset_mask selects no row")


class EmptyMaskResetsAll(batch.Batch):
    """An all-false mask is taken for no mask."""

    def masked_rows(self, mask):
        return super().masked_rows(mask) or self.rows


class FullMaskKeepsPendingAutoreset(batch.Batch):
    """An all-true mask takes a short cut that leaves autoresets pending."""

    def cancel_autoresets(self, rows, masked):
        if not (masked and len(rows) == self.num_envs):
            super().cancel_autoresets(rows, masked)


class MaskPackedInOneByte(batch.Batch):
    """A partial mask never restarts a row beyond the eighth."""

    def masked_rows(self, mask):
        rows = super().masked_rows(mask)
        return rows if len(rows) == self.num_envs else [row for row in rows if row < 8]


class MaskedResetCancelsEveryAutoreset(batch.Batch):
    """A masked reset cancels the pending autoreset of rows that it left out."""

    def cancel_autoresets(self, rows, masked):
        super().cancel_autoresets(self.rows if rows else rows, masked)


class MaskedResetZeroesOtherRows(batch.Batch):
    """A masked reset returns zeros in place of the other rows' last observations."""

    def reset(self, *, seed=None, options=None):
        observations, infos = super().reset(seed=seed, options=options)
        mask = self.split_options(options)[0]

        def blank(space, leaf):
            if isinstance(leaf, np.ndarray):
                leaf[~np.asarray(mask)] = 0

        if mask is not None and np.any(mask):
            batch.map_leaves(blank, self.single_observation_space, observations)
        return observations, infos


class MaskedResetReseedsOtherRows(batch.Batch):
    """A seeded masked reset also reseeds the generators of the rows that it left out."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed, options=options)
        mask = self.split_options(options)[0]
        if mask is not None and np.any(mask):
            for env, one, chosen in zip(self.envs, self.seeds(seed), mask, strict=True):
                if one is not None and not chosen:
                    env.np_random = np.random.default_rng(one)
        return result


class MaskedResetDropsOptions(batch.Batch):
    """Options that come with a mask never reach the rows."""

    def split_options(self, options):
        mask, options = super().split_options(options)
        return mask, options if mask is None else {}


class LastRowGetsNoOptions(batch.Batch):
    """The last of several rows is reset without the options."""

    def options_for(self, row, options):
        return None if 0 < row == self.num_envs - 1 else super().options_for(row, options)


class OptionsLeakIntoAutoresets(batch.Batch):
    """A reset's options are passed again at every autoreset."""

    def prepare(self):
        self.options = {}

    def options_for(self, row, options):
        self.options[row] = batch.own(options) or None
        return super().options_for(row, options)

    def autoreset(self, row):
        return self.restart(row, None, batch.own(self.options[row]))


class MaskTakenAsRange(batch.Batch):
    """A mask with a gap also restarts the rows in the gap."""

    def masked_rows(self, mask):
        rows = super().masked_rows(mask)
        return rows and range(rows[0], rows[-1] + 1)


class MaskedResetKeepsPendingAutoreset(batch.Batch):
    """A row that ended and was then chosen by a partial mask restarts again on the next step."""

    def cancel_autoresets(self, rows, masked):
        if len(rows) == self.num_envs:
            super().cancel_autoresets(rows, masked)


class FullMaskRestartsNothing(batch.Batch):
    """A mask whose entries are all the same is taken for an empty one."""

    def masked_rows(self, mask):
        rows = super().masked_rows(mask)
        return [] if len(rows) == self.num_envs else rows


class MaskSkipsRowsThatJustRestarted(batch.Batch):
    """A row that an autoreset has just restarted is thought not to need the reset."""

    def prepare(self):
        self.fresh = set()

    def step(self, actions):
        self.fresh = {row for row in self.rows if self.pending[row]}
        return super().step(actions)

    def masked_rows(self, mask):
        return [row for row in super().masked_rows(mask) if row not in self.fresh]
