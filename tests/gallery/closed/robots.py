"""Correct simulators as robotics has them: one generator, and noise in every step and sensor."""

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from gallery.closed import sim


class Robot(sim.SameStep):
    """It shows its last action and a command too, and pays for following that smoothly."""

    shared, noise, limit = True, 0.1, 10

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.last_action, self.command, self.jerk = np.zeros((3, num_envs))
        self.single_observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def restart(self, mask):
        super().restart(mask)
        self.command[mask] = np.multiply(self.draw(mask), 5)
        self.last_action[mask] = 0

    def sensor_noise(self):
        return self.streams[0].normal(0, 0.005, (self.num_envs, 4))

    def observe(self):
        state = np.stack([self.position, self.speed, self.last_action, self.command], axis=1)
        return np.float32(state + self.sensor_noise())

    def forces(self, actions, live):
        action = np.where(live, np.clip(actions[:, 0], -1, 1), self.last_action)
        self.jerk, self.last_action = np.abs(action - self.last_action), action
        return super().forces(actions, live)

    def pay(self):
        return super().pay() - np.abs(self.speed - self.command) - 0.1 * self.jerk


class NextStepRobot(Robot):
    mode = sim.NEXT


class HeavyTails(Robot):
    """Its sensors have outliers, and one start in ten is far from the others."""

    def sensor_noise(self):
        return 0.003 * self.streams[0].standard_t(1.5, (self.num_envs, 4))

    def restart(self, mask):
        super().restart(mask)
        self.speed[mask] = 0.2 * (self.streams[0].random(mask.sum()) < 0.1)


class Pushed(Robot):
    """Every seventh step of the batch kicks all rows, which is what ends most episodes."""

    limit, calls = 30, 0

    def reset(self, *, seed=None, options=None):
        self.calls *= bool(options)
        return super().reset(seed=seed, options=options)

    def move(self, forces, live):
        self.calls += 1
        super().move(0.1 * forces, live)
        self.position += (self.calls % 7 == 0) * self.streams[0].uniform(-1.2, 1.2, self.num_envs)


class RandomisedDomains(Robot):
    """Each episode draws its mass and its time limit, and the command changes every fourth step."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.mass, self.limit = np.ones(num_envs), np.zeros(num_envs, int)

    def restart(self, mask):
        super().restart(mask)
        self.mass[mask] = self.streams[0].uniform(0.5, 2, mask.sum())
        self.limit[mask] = self.streams[0].integers(6, 14, mask.sum())

    def move(self, forces, live):
        super().move(forces / self.mass, live)
        due = self.age % 4 == 0
        self.command[due] = np.multiply(self.draw(due), 5)


class SlipsWhenPushedHard(Robot):
    """The actions decide how much is drawn, so two pasts leave the generator in other places."""

    def forces(self, actions, live):
        forces, hard = super().forces(actions, live), np.abs(actions[:, 0]) > 0.6
        forces[hard] *= self.streams[0].uniform(size=hard.sum())
        return forces


class SlipsOnOneSide(Robot):
    """The state decides how much is drawn, so two starts leave the generator in other places."""

    def forces(self, actions, live):
        forces, icy = super().forces(actions, live), self.position > 0.15
        forces[icy] *= self.streams[0].uniform(size=icy.sum())
        return forces


class NoisyRowsWithOwnStreams(Robot):
    """Each row has a stream, and the infos have running totals beside a count of all steps."""

    shared, steps = False, 0

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.earned = np.zeros(num_envs)

    def sensor_noise(self):
        return 0

    def restart(self, mask):
        super().restart(mask)
        self.earned[mask] = 0

    def step(self, actions):
        earned, age, self.steps = self.earned.copy(), self.age + 1, self.steps + 1
        observations, rewards, terminated, truncated, infos = super().step(actions)
        self.earned = np.where(self.clears(terminated, truncated), 0, earned + rewards)
        totals = {"r": earned + rewards, "l": age, "all": np.full(self.num_envs, self.steps)}
        return observations, rewards, terminated, truncated, infos | totals

    def clears(self, terminated, truncated):
        return terminated | truncated


class PaysEachAgent(Robot):
    """The reward has an entry for each of two agents."""

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, np.stack([rewards, 1 - rewards / 2], axis=1), *rest
