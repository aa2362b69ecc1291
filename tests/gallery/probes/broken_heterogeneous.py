"""Faults with rows that differ, and rows that depend on their neighbours."""

import time

import numpy as np
from gymnasium import spaces

from gallery.probes import batch, correct


class _ToleratesObservations(batch.Batch):
    """Lets through observation spaces that differ in a way that `tolerates` accepts."""

    def require_alike(self, row, name):
        first, other = getattr(self.envs[0], name), getattr(self.envs[row], name)
        if name == "action_space" or not self.tolerates(first, other):
            super().require_alike(row, name)

    def tolerates(self, first, other):
        if isinstance(first, spaces.Box) and isinstance(other, spaces.Box):
            return self.tolerates_boxes(first, other)
        if isinstance(first, spaces.Dict) and isinstance(other, spaces.Dict):
            return self.tolerates_keys(set(first), set(other)) and all(
                self.tolerates(first[key], other[key]) for key in set(first) & set(other)
            )
        return first == other

    def tolerates_boxes(self, first, other):
        return first == other

    def tolerates_keys(self, first, other):
        return first == other


class UnlikeShapesPadded(_ToleratesObservations):
    """Observations of different lengths are padded with zeros."""

    def tolerates_boxes(self, first, other):
        resized = first.shape != other.shape and len(first.shape) == len(other.shape)
        return first == other or (resized and first.dtype == other.dtype)

    def stack(self, space, *leaves):
        if isinstance(space, spaces.Box) and space.shape:
            full = np.max([leaf.shape for leaf in leaves], axis=0)
            leaves = [
                np.pad(leaf, [(0, gap) for gap in full - leaf.shape])
                if leaf.shape != tuple(full)
                else leaf
                for leaf in leaves
            ]
        return super().stack(space, *leaves)


class UnlikeDtypesCast(_ToleratesObservations):
    """Observations of different dtypes are cast to row 0's."""

    def tolerates_boxes(self, first, other):
        return first == other or (first.shape == other.shape and first.dtype != other.dtype)


class UnlikeDtypesPromoted(UnlikeDtypesCast):
    """Observations of different dtypes are stacked in one that holds all their values."""

    def stack(self, space, *leaves):
        if isinstance(space, spaces.Box) and len({np.asarray(leaf).dtype for leaf in leaves}) > 1:
            return np.stack(leaves)
        return super().stack(space, *leaves)


class UnlikeKeysDropped(_ToleratesObservations):
    """Observation keys that some row lacks are dropped."""

    def tolerates_keys(self, first, other):
        return True

    def prepare(self):
        self.single_observation_space = self.common([env.observation_space for env in self.envs])

    def common(self, each):
        if not isinstance(each[0], spaces.Dict):
            return each[0]
        keys = [key for key in each[0] if all(key in space.spaces for space in each)]
        return spaces.Dict([(key, self.common([space[key] for space in each])) for key in keys])


class UnlikeActionSpacesUnchecked(batch.Batch):
    """Row 0's action space is declared for rows that have another."""

    def require_alike(self, row, name):
        if name != "action_space":
            super().require_alike(row, name)


class TruncationSpreadsToNeighbours(batch.Batch):
    """One row's time limit truncates every live row."""

    def step_rows(self, actions):
        live = [row for row in self.rows if not self.pending[row]]
        outcomes = super().step_rows(actions)
        if any(outcome.truncated for outcome in outcomes):
            for row in live:
                if not self.pending[row]:
                    outcomes[row] = self.finish(row, outcomes[row]._replace(truncated=True))
        return outcomes


class RowsSortedByName(batch.Batch):
    """Rewards are gathered in the order of the rows' names, and "10" sorts before "2"."""

    def rewards(self, rewards):
        return super().rewards([rewards[row] for row in sorted(self.rows, key=str)])


class UnevenWorkersMisplaceActions(correct.WorkerProcesses):
    """Actions are sliced as if workers were equal, so at an odd width the second's are one off."""

    def action_for(self, row, actions):
        worker, index = self.places[row]
        return super().action_for(worker * (self.num_envs // 2) + index, actions)


class RefusesOneRow(batch.Batch):
    """Splits its rows in two halves, and raises when one would be empty."""

    def build(self, env_fns):
        if len(env_fns) < 2:
            raise ValueError("each half needs a row")
        return super().build(env_fns)


class RewardsScaledByWidth(batch.Batch):
    """Beyond four rows, rewards are averaged over the batch where they should be passed on."""

    def rewards(self, rewards):
        return super().rewards(rewards) / (self.num_envs if self.num_envs > 4 else 1)


class UnlikeRowsFailLate(batch.Batch):
    """Only the action spaces are compared, so unlike observations raise at the first reset."""

    def require_alike(self, row, name):
        if name == "action_space":
            super().require_alike(row, name)

    def observations(self):
        for row in self.rows:
            super().require_alike(row, "observation_space")
        return super().observations()


class SlowAutoresetIsLeftBehind(batch.Batch):
    """An autoreset that takes over 0.1 s comes too late, and the old observation is returned."""

    def autoreset(self, row):
        old, began = self.latest[row], time.monotonic()
        info = super().autoreset(row)
        if time.monotonic() - began > 0.1:
            self.latest[row] = old
        return info


class SlowStepRaises(batch.Batch):
    """A step of a row that takes over 0.1 s counts as an error."""

    def advance(self, row, action):
        began, outcome = time.monotonic(), super().advance(row, action)
        if time.monotonic() - began > 0.1:
            raise TimeoutError(f"row {row} did not answer")
        return outcome
