"""Closed simulators that are right, however unusual. Each is built as `Class(num_envs)`."""

import time

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from gallery.closed import sim


class Plain(sim.Counted):
    """A stream for each row, masks, lists of seeds and episode statistics."""


class WindySameStep(sim.Windy):
    """One stream for the batch, noise at every step, and same-step autoreset."""

    mode = sim.SAME


class OneStreamThatActionsDrawFrom(sim.OneStream):
    """A hard push slips by chance, so the others' actions shift the draws that a row gets."""

    def forces(self, actions, live):
        forces = super().forces(actions, live)
        hard = live & (np.abs(forces) > 0.8)
        forces[hard] *= self.streams[0].uniform(size=hard.sum())
        return forces


class StickyActions(sim.SameStep):
    """A row repeats its last action by chance, from a stream that is spawned from the seed."""

    def row_seeds(self, seed):
        if isinstance(seed, list):
            raise TypeError("one integer")
        return np.random.SeedSequence(seed).spawn(self.num_envs)

    def restart(self, mask):
        super().restart(mask)
        self.last = np.where(mask, 0, getattr(self, "last", 0.0))

    def forces(self, actions, live):
        sticks = [stream.random() < 0.25 for stream in self.streams]
        self.last = np.where(sticks, self.last, super().forces(actions, live))
        return self.last


class TwoStreamsInEachRow(sim.SameStep):
    """The wind has streams of its own, so equal starts do not mean equal luck."""

    def new_streams(self, seed):
        streams = super().new_streams(seed)
        self.winds = getattr(self, "winds", {}) | {one: one.spawn(1)[0] for one in streams}
        return streams

    def forces(self, actions, live):
        wind = [self.winds[stream].normal() for stream in self.streams]
        return super().forces(actions, live) + 0.3 * np.array(wind)


class FixedStartSparseReward(sim.Pucks):
    """No randomness at all, and a reward only for falling off. The caller resets ended rows."""

    mode = sim.DISABLED

    def draw(self, mask):
        return 0.0

    def pay(self):
        return 1.0 * (np.abs(self.position) > 1)


class Bandit(sim.SameStep):
    """Episodes of one step, a constant observation, and a random reward from one stream."""

    shared, limit = True, 1

    def observe(self):
        return np.zeros((self.num_envs, 2), np.float32)

    def pay(self):
        return self.speed + self.streams[0].normal(size=self.num_envs)


class EndlessInLentBuffers(sim.Pucks):
    """No episode ever ends, nothing is paid, and it says that it lends its observations."""

    copy = False

    def observe(self):
        self.buffer = getattr(self, "buffer", np.zeros((self.num_envs, 2), np.float32))
        self.buffer[:] = np.sin(super().observe())
        return self.buffer

    def pay(self):
        return np.zeros(self.num_envs)

    def flags(self):
        return ~self.everyone, ~self.everyone


class RoundsDifferently(sim.Pucks):
    """Adds its forces in an order that varies from run to run, as a GPU does."""

    def forces(self, actions, live):
        error = np.random.default_rng().normal(size=self.num_envs)
        return super().forces(actions, live) + 1e-6 * error


class SeededAtConstruction(sim.Pucks):
    """Refuses a seed at reset, has unlike rows, and reports the time in its infos."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.streams, self.limit = self.new_streams(5), 4 + np.arange(num_envs) % 3

    def seed(self, seed, mask):
        if seed is not None:
            raise ValueError("the seed is given at construction")

    def step(self, actions):
        *results, infos = super().step(actions)
        return *results, {**infos, "time": time.perf_counter() + np.arange(self.num_envs)}


class OneInEachProcess(sim.OneStream):
    """Its engine starts only once in a process. It has a nested observation with a clock."""

    engines = 0

    def __init__(self, num_envs):
        if OneInEachProcess.engines:
            raise RuntimeError("the engine has already been started")
        OneInEachProcess.engines += 1
        super().__init__(num_envs)
        leaves = {"puck": self.single_observation_space, "age": spaces.Discrete(10)}
        self.single_observation_space = spaces.Dict(leaves)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def observe(self):
        return {"puck": super().observe(), "age": self.age.copy()}


class NearlyBlind(sim.SameStep):
    """It shows one bit, which is seldom set and never for long, so most observations are equal."""

    limit = 4

    def observe(self):
        lit = (self.age == self.limit - 1) | ((self.age == 1) & (self.speed > 0))
        return np.float32(np.stack([lit, np.zeros_like(lit)], axis=1))
