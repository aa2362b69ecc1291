"""Holds the steps that a collector has taken until they make a batch."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import TensorDictBase

from vecspec.reference.batched.streams import CPU
from vecspec.reference.loops.endings import Rows
from vecspec.reference.loops.stacking import name_time, stack_steps
from vecspec.reference.loops.trajectories import TRAJ_IDS

POLICY_VERSION = ("collector", "policy_version")

# Rows that are alike drift apart by a few steps by chance. That should not cost them frames.
_LEAST_BACKLOG = 32


@dataclass(frozen=True)
class Step:
    transition: TensorDictBase
    traj_ids: NDArray[np.int64]
    policy_version: int
    owed: Rows | None
    """The rows whose frame is real and not yet delivered, where that is not all of them."""


class Recording:
    """Steps not yet delivered.

    A step is usually a frame for every row. An env with next-step autoreset spends some of a
    row's steps on resetting it. Those are left out, so rows fill a batch at different rates, and
    the frames of a row that is ahead wait here for the next batch.
    """

    def __init__(self, length: int, track_policy_version: bool) -> None:
        self._length = length
        self._track_policy_version = track_policy_version
        self._steps: list[Step] = []
        self._counts: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        """The number of frames that every row has."""
        return len(self._steps) if self._counts is None else int(self._counts.min())

    @property
    def last(self) -> TensorDictBase | None:
        """The latest transition that is still held."""
        return self._steps[-1].transition if self._steps else None

    def append(self, step: Step) -> None:
        self._steps.append(step)
        if step.owed is not None:
            self._counts = step.owed.astype(np.int64) + (
                0 if self._counts is None else self._counts
            )

    def clear(self) -> None:
        self._steps, self._counts = [], None

    def take(self) -> TensorDictBase:
        """Remove and return `[*batch, time]`: a full batch, or as much of one as there is."""
        batch = stack_steps([step.transition for step in self._steps])
        ids = torch.from_numpy(np.stack([step.traj_ids for step in self._steps], -1))
        batch.set(TRAJ_IDS, ids)
        if self._track_policy_version:
            versions = torch.tensor([step.policy_version for step in self._steps], device=CPU)
            batch.set(POLICY_VERSION, versions.expand(ids.shape).clone())
        if self._counts is None:
            self.clear()
            return batch

        owed = self._owed()
        owed_first = np.argsort(~owed, axis=1, kind="stable")[:, : min(len(self), self._length)]
        frames = np.arange(len(owed))[:, None], owed_first
        owed[frames] = False
        self._keep(owed)
        return name_time(batch[tuple(map(torch.from_numpy, frames))])

    def drop_backlog(self) -> Rows | None:
        """Forget the frames of the rows that are too far ahead, and say which rows those are."""
        excess = len(self._steps) - max(self._length, _LEAST_BACKLOG)
        if excess <= 0:
            return None
        owed = self._owed()
        rows = np.asarray(owed[:, :excess].any(1))
        self._keep(owed & ~rows[:, None])
        return rows

    def _owed(self) -> Rows:
        return np.stack([step.owed for step in self._steps if step.owed is not None], 1)

    def _keep(self, owed: Rows) -> None:
        steps = self._steps
        self.clear()
        for step, rows in zip(steps, owed.T, strict=True):
            if rows.any():
                self.append(Step(step.transition, step.traj_ids, step.policy_version, rows))
