"""Closed simulators with one mistake each in what they return, who owns it, or their lifecycle."""

import subprocess
import sys
from typing import ClassVar

import numpy as np
from gymnasium import spaces

from gallery.closed import sim
from vecspec.adapters import gymnasium as adapters
from vecspec.spec import Autoreset, Flags, Output, Traits


class ReturnsDoubles(sim.Pucks):
    """The observation is not cast to the dtype of its space."""

    def observe(self):
        return np.stack([self.position, self.speed], axis=1)


class DeclaresTheSingleSpaceForTheBatch(sim.Pucks):
    """The batched action space is that of one row."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.action_space = spaces.Box(-1, 1, (1,), np.float32)


class RewardsInAColumn(sim.Pucks):
    """The rewards keep a trailing dimension, and broadcast against the values."""

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, rewards[:, None], *rest


class IntegerFlags(sim.Pucks):
    """The flags come from a kernel, as bytes."""

    def step(self, actions):
        observations, rewards, *flags, infos = super().step(actions)
        return observations, rewards, *(flag.astype(np.uint8) for flag in flags), infos


class InfosInWorkerOrder(sim.Pucks):
    """An info column is not put back into row order."""

    def step(self, actions):
        *results, infos = super().step(actions)
        return *results, {**infos, "heat": self.heat[::-1].copy()}


class ReturnRunsOn(sim.Counted):
    """An autoreset does not clear the return that is reported."""

    def autoreset(self, mask):
        sim.Pucks.restart(self, mask)


class UpdatesOneInfoDict(sim.Counted):
    """The infos are a copy of a dict that is updated and never cleared."""

    def step(self, actions):
        *results, infos = super().step(actions)
        self.extras = getattr(self, "extras", {}) | infos
        return *results, dict(self.extras)


class MaskClearsEveryReturn(sim.Counted):
    """A masked reset clears the running return of all rows."""

    def reset(self, *, seed=None, options=None):
        self.clear(self.everyone)
        return super().reset(seed=seed, options=options)


class DoneLacksTruncation(adapters.GymnasiumAdapter):
    """Its third flag is `terminated` alone."""

    traits = Traits(autoreset=Autoreset.NEXT_STEP, flags=Flags.THREE)

    def __init__(self, num_envs):
        super().__init__(sim.Pucks(num_envs))

    def step(self, actions):
        observations, rewards, terminated, truncated, _ = self.env.step(actions)
        return Output(observations, rewards, terminated, truncated, terminated)


class ReusesItsRewardBuffer(sim.Pucks):
    """Every step returns the same array of rewards."""

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        self.rewards = getattr(self, "rewards", rewards)
        self.rewards[:] = rewards
        return observations, self.rewards, *rest


class KeepsTheReturnedFlags(sim.Pucks):
    """It decides the next autoreset by the very arrays that it has returned."""

    def ends(self, terminated, truncated):
        self.returned = terminated, truncated
        return super().ends(terminated, truncated)

    def restart(self, mask):
        super().restart(mask)
        self.returned = self.pending.copy(), self.pending.copy()

    def step(self, actions):
        self.pending = np.logical_or(*getattr(self, "returned", (self.pending, self.pending)))
        return super().step(actions)


class ClipsActionsInPlace(sim.Pucks):
    """It clips into the caller's array."""

    def forces(self, actions, live):
        return super().forces(np.clip(actions, -1, 1, out=actions), live)


class PopsTheMask(sim.Pucks):
    """It takes the mask out of the caller's options."""

    def mask_in(self, options):
        mask = super().mask_in(options)
        (options or {}).pop("reset_mask", None)
        return mask


class StreamsOnTheClass(sim.Pucks):
    """All instances draw from the generators of the one that was seeded last."""

    latest: ClassVar[list] = []

    def seed(self, seed, mask):
        super().seed(seed, mask)
        self.latest[:] = self.streams

    def draw(self, mask):
        return [self.latest[row].uniform(-0.2, 0.2) for row in np.flatnonzero(mask)]


class DropsExtraActions(sim.Pucks):
    """It reads as many actions as it has rows."""

    def step(self, actions):
        return super().step(actions[: self.num_envs])


class BroadcastsOneAction(sim.Pucks):
    """It leaves the check of the actions' shape to NumPy."""

    def step(self, actions):
        return super().step(np.broadcast_to(actions, (self.num_envs, 1)))


class CountsTheRefusedStep(sim.Pucks):
    """The step count goes up before the actions are looked at."""

    def validate(self, actions):
        self.age += len(actions) != self.num_envs
        super().validate(actions)


class TakesAnyLength(sim.Pucks):
    """Masks and lists of seeds are cut or repeated to fit."""

    def mask_in(self, options):
        return np.resize((options or {}).get("reset_mask", True), self.num_envs)

    def row_seeds(self, seed):
        listed = isinstance(seed, list)
        return super().row_seeds(np.resize(seed, self.num_envs).tolist() if listed else seed)


class HasNoGuards(sim.Pucks):
    """It steps before the first reset, and after close."""

    def validate(self, actions):
        assert len(actions) == self.num_envs


class CloseRaises(sim.Pucks):
    """Close uses a viewer that exists only after rendering."""

    def close_extras(self):
        self.viewer.close()


class ClosesOnlyOnce(sim.Pucks):
    """A second close frees the engine again."""

    def close(self):
        del self.heat
        self.closed = True


class LeavesAProcessRunning(sim.Pucks):
    """Close starts a process to flush its logs, and does not wait for it."""

    def close_extras(self):
        self.server = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(20)"])
