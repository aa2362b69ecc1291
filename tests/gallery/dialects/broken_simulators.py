"""Closed simulators of those shapes, with one fault each."""

import multiprocessing
import time
from dataclasses import replace

import numpy as np

from gallery.dialects.correct_simulators import Board, IsaacLabStyle, LeggedGymStyle, ManiSkillStyle
from vecspec.adapters.simulator import SimulatorAdapter


class PartialResetClearsEveryClock(IsaacLabStyle):
    """A reset of some rows clears every row's clock."""

    def reset(self, env_ids=None, *, seed=None, options=None):
        self.age[:] = 0
        return super().reset(env_ids, seed=seed)


class FinalObservationIsCopiedLate(ManiSkillStyle):
    """The final observation is taken after the restart."""

    def advance(self, push):
        _, *rest = super().advance(push)
        return self.state.copy(), *rest


class RewardIsBroadcast(Board):
    """A column is added to the rewards, which gives each row one for every row."""

    def shares(self, rewards):
        return rewards + 0.1 * self.state[:, :1]


class LimitSkipsTheAgents(SimulatorAdapter):
    """The time limit ends the row, and leaves its agents' own flags clear."""

    def __init__(self, num_envs):
        super().__init__(Board(num_envs))

    def step(self, actions):
        output = super().step(actions)
        return replace(output, agents_done=np.stack([output.terminated] * 2, axis=1))


class WorkerWritesToACopy(LeggedGymStyle):
    """Its worker has a buffer of its own, so the caller's stays as it was allocated."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
        self.worker.start()

    def get_observations(self):
        return np.zeros_like(self.state)

    def close(self):
        self.worker.kill()
        self.worker.join()
