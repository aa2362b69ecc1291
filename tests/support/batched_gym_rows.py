"""Gymnasium rows for the tests of BatchedEnv. Workers import this, so it loads no torch."""

import os
import signal
import sys
import time
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Clock(gym.Env):
    """Observes [episode, step, last action, a draw], in a buffer that it reuses."""

    def __init__(self, length=3, width=4, *, truncates=False):
        self.length, self.truncates = length, truncates
        self.observation_space = spaces.Box(-np.inf, np.inf, (width,), np.float32)
        self.action_space = spaces.Discrete(9, start=1)
        self.buffer = np.zeros(width, np.float32)
        self.episode, self.steps, self.options, self.trouble = -1, 0, None, None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t, self.options = self.episode + 1, 0, options
        return self._observe(0), {"start": True}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.t, self.steps = self.t + 1, self.steps + 1
        over, info = self.t >= self.length, {"t": self.t, "deep": {"pair": [self.t, -self.t]}}
        observation = self._observe(action)
        if trouble := self.trouble:
            self.trouble = None
            observation = getattr(self, trouble)()
        return observation, action / 2, over and not self.truncates, over and self.truncates, info

    def _observe(self, action):
        self.buffer[:4] = self.episode, self.t, action, self.np_random.random()
        return self.buffer

    def has_loaded(self, module):
        return module in sys.modules

    def pid(self):
        return os.getpid()

    def raises_what_cannot_be_pickled(self):
        raise ValueError("the wheel came off", sys.stdin)

    def crashes(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def hangs(self):
        time.sleep(600)

    def broadcasts(self):
        return np.zeros(1, np.float32)

    def interrupts_the_caller(self):
        time.sleep(0.2)
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(0.3)
        return self.buffer


class Loud(Clock):
    def step(self, action):
        print("noise" * 100_000)
        *results, info = super().step(action)
        return *results, {**info, "blob": np.zeros(50_000_000, np.uint8)}


def clocks(*lengths, **keywords):
    return [partial(Clock, length, **keywords) for length in lengths]


class Echo(gym.Env):
    """Observes its last action, in any space."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return action, 0.0, False, True, {}


def cartpoles(*limits):
    return [partial(gym.make, "CartPole-v1", max_episode_steps=limit) for limit in limits]


class Errand(gym.Env):
    """Observes "episode.step" as text, and with `items` one more item at each step."""

    def __init__(self, length, items=False):
        self.length, self.episode, self.action_space = length, -1, spaces.Discrete(2)
        self.observation_space = spaces.Dict(mission=spaces.Text(9), t=spaces.Discrete(99))
        if items:
            self.observation_space["items"] = spaces.Sequence(spaces.Box(0, 99, (2,)), stack=True)

    def reset(self, *, seed=None, options=None):
        self.episode, self.t = self.episode + 1, 0
        return self._observe(), {}

    def step(self, action):
        self.t += 1
        return self._observe(), 1.0, self.t >= self.length, False, {}

    def _observe(self):
        items = np.arange(self.t, dtype=np.float32).repeat(2).reshape(-1, 2)
        seen = {"mission": f"{self.episode}.{self.t}", "t": self.t, "items": items}
        return {key: seen[key] for key in self.observation_space}
