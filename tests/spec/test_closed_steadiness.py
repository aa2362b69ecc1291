"""Evidence on a task whose every step draws, and whose live rows drift back among the starts."""

import numpy as np
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from support.in_process import Closed

FLAGS, STREAM = "reset/episode-ends-when-row-says", "seeding/autoreset-continues-the-stream"


class Keyed(CartPoleVectorEnv):
    """Each step moves the stream, as one that splits a JAX key does."""

    def __init__(self, num_envs):
        super().__init__(num_envs, max_episode_steps=25)

    def reset(self, *, seed=None, options=None):
        _, infos = super().reset(seed=seed)
        self.firsts = self.state.copy()
        return self.sense(), infos

    def step(self, actions):
        self.np_random.random()
        restarting = self.prev_done.copy()
        _, *results = super().step(actions)
        self.tamper(restarting)
        return self.sense(), *results

    def sense(self):
        return (self.state + self.np_random.normal(0, 1e-4, self.state.shape)).T.astype(np.float32)

    def tamper(self, restarting):
        pass


class NoiseHidesTheSameStart(Keyed):
    def tamper(self, restarting):
        self.state[:, restarting] = self.firsts[:, restarting]


class NoiseHidesTheNeighboursStart(Keyed):
    def tamper(self, restarting):
        self.state[:, restarting] = np.roll(self.firsts, 1, axis=1)[:, restarting]


class NoiseHidesAConstantSeed(Keyed):
    def tamper(self, restarting):
        starts = np.random.default_rng(0).uniform(-0.05, 0.05, self.state.shape)
        self.state[:, restarting] = starts[:, restarting]


class RestartsEarlyInSilence(Keyed):
    """So early that the new start is no jump from where the row was."""

    def tamper(self, restarting):
        chosen = (self.steps == 3) & (self.np_random.random(self.num_envs) < 0.3)
        self.state[:, chosen] = self.np_random.uniform(-0.05, 0.05, (4, chosen.sum()))


@pytest.mark.parametrize("clause", [FLAGS, STREAM])
def test_numbers_that_a_step_hardly_moves_are_evidence_in_edition_2(clause):
    verdicts = [Closed(Keyed, edition=edition).verdict(clause) for edition in (1, 2)]
    assert verdicts == ["not-exercised", "pass"]


@pytest.mark.parametrize(
    ("make", "clause"),
    [
        (NoiseHidesTheSameStart, STREAM),
        (NoiseHidesTheNeighboursStart, STREAM),
        (NoiseHidesAConstantSeed, STREAM),
        (RestartsEarlyInSilence, FLAGS),
    ],
)
@pytest.mark.parametrize("slow", [False, True])
def test_the_fault_spoils_that_evidence(make, clause, slow):
    assert Closed(make, {"slow_start": slow}).verdict(clause) in ("fail", "not-exercised")
