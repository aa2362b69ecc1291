"""Correct simulators whose reset logic is written out by hand, in three common styles.

Those of `sim` send every restart through one method. These have buffers that are written in place,
a sensor that must be refreshed, and an autoreset that shares no code with the explicit reset.
"""

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class _Rovers:
    """Each follows a command in the plane, until it strays or time is up.

    Its fatigue, its grip and its step count are hidden, and its position shows through a sensor.
    """

    max_episode_length = 14
    noise = 0.0

    def __init__(self, num_envs, seed=None):
        self.num_envs, self.rng = num_envs, np.random.default_rng(seed)
        self.position, self.speed, self.sensed = np.zeros((3, num_envs, 2))
        self.action, self.last_action = np.zeros((2, num_envs, 2))
        self.command, self.fatigue, self.grip = np.ones((3, num_envs))
        self.age = np.zeros(num_envs, int)
        self.terminated, self.truncated = np.zeros((2, num_envs), bool)
        self.extras = {}

    def draw(self, *shape):
        return self.rng.uniform(-1, 1, shape)

    def sensor_noise(self, *shape):
        return self.noise * self.rng.normal(size=shape) if self.noise else 0

    def move(self, actions):
        self.last_action, self.action = self.action, np.clip(actions, -1, 1).astype(float)
        push = self.action + 5 * self.sensor_noise(self.num_envs, 2)
        self.speed = self.speed + 0.06 * push * (1 + 0.3 * self.grip[:, None])
        self.position = self.position + self.speed
        self.sensed = self.position.copy()
        self.fatigue = self.fatigue + np.abs(self.action).sum(axis=1)

    def pay(self):
        jerk = np.abs(self.action - self.last_action).sum(axis=1)
        return 2 - np.abs(self.speed[:, 0] - self.command) - 0.1 * jerk - 0.05 * self.fatigue

    def flags(self):
        return np.abs(self.position).max(axis=1) > 1, self.age >= self.max_episode_length

    def observe(self):
        state = np.column_stack([self.sensed, self.speed, self.action, self.command])
        return np.float32(state + self.sensor_noise(*state.shape))

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def restart(self, ids):
        self.position[ids] = 0.2 * self.draw(len(ids), 2)
        self.sensed[ids] = self.position[ids]
        self.speed[ids] = 0
        self.action[ids] = 0
        self.command[ids] = self.draw(len(ids))
        self.fatigue[ids] = 0
        self.age[ids] = 0
        self.grip[ids] = self.draw(len(ids))


class IsaacStyle(_Rovers):
    """Five values from `step`, flags in buffers, `env_ids`, and no final observation."""

    single_observation_space = spaces.Dict(policy=spaces.Box(-np.inf, np.inf, (7,)))
    single_action_space = spaces.Box(-1, 1, (2,))

    def reset(self, env_ids=None, *, seed=None, options=None):
        if seed is not None:
            self.seed(seed)
        if env_ids is None:
            env_ids = np.arange(self.num_envs)
        self.restart(env_ids)
        return {"policy": self.observe()}, self.extras

    def step(self, actions):
        self.move(actions)
        self.age += 1
        self.terminated[:], self.truncated[:] = self.flags()
        rewards = self.pay()
        ended = np.flatnonzero(self.terminated | self.truncated)
        if len(ended) > 0:
            self.restart(ended)
        observations = {"policy": self.observe()}
        return observations, rewards, self.terminated, self.truncated, self.extras


class NoisyIsaacStyle(IsaacStyle):
    noise = 0.01


class NoisyRslRlStyleWithoutReset(_Rovers):
    """Four values from `step`, time-outs in the extras, and a seed only at construction."""

    noise, num_actions = 0.01, 2

    def __init__(self, num_envs, seed=0):
        super().__init__(num_envs, seed)
        self.restart(np.arange(num_envs))

    def get_observations(self):
        return {"policy": self.observe()}

    def step(self, actions):
        self.age += 1
        self.move(actions)
        terminated, truncated = self.flags()
        dones = terminated | truncated
        rewards = self.pay()
        self.restart(np.flatnonzero(dones))
        observations = self.get_observations()
        self.extras["time_outs"] = truncated
        return observations, rewards, dones.astype(int), self.extras


class NoisyRslRlStyle(NoisyRslRlStyleWithoutReset):
    def reset(self):
        self.restart(np.arange(self.num_envs))
        return self.get_observations(), self.extras


class Selecting(_Rovers, VectorEnv):
    """As compiled envs do, it draws a start for every row at every step, and selects by `done`."""

    single_observation_space = spaces.Box(-np.inf, np.inf, (7,))
    single_action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.seed(seed)
        everyone = np.ones(self.num_envs, bool)
        self.restart(np.flatnonzero((options or {}).get("reset_mask", everyone)))
        return self.observe(), {}

    def step(self, actions):
        self.move(actions)
        self.age += 1
        rewards = self.pay()
        terminated, truncated = self.flags()
        done = terminated | truncated
        infos = {"final_obs": self.observe(), "_final_obs": done}
        self.select(done, done[:, None], *self.starts())
        return self.observe(), rewards, terminated, truncated, infos

    def starts(self):
        return 0.2 * self.draw(self.num_envs, 2), *self.draw(2, self.num_envs)

    def select(self, done, wide, position, command, grip):
        zeros, pairs = np.zeros_like(self.age), np.zeros_like(position)
        self.position = np.where(wide, position, self.position)
        self.sensed = np.where(wide, position, self.sensed)
        self.speed = np.where(wide, pairs, self.speed)
        self.action = np.where(wide, pairs, self.action)
        self.command = np.where(done, command, self.command)
        self.fatigue = np.where(done, zeros, self.fatigue)
        self.age = np.where(done, zeros, self.age)
        self.grip = np.where(done, grip, self.grip)


class NoisySelecting(Selecting):
    noise = 0.01
