"""A row for the tests of the loops. On its own, so that workers start without torch."""

import gymnasium as gym
import numpy as np


class Ticker(gym.Env):
    """Shows 10 * episode + step and pays the action. A seeded reset goes back to episode 0."""

    def __init__(self, limit, terminates=False, width=1, start=0):
        self.limit, self.terminates, self.width = limit, terminates, width
        self.observation_space = gym.spaces.Box(0, np.inf, (width,), np.float32)
        self.action_space = gym.spaces.Discrete(3, start=start)
        self.episode, self.steps, self.given_seed = -1, 0, None

    def observe(self):
        return np.full(self.width, 10 * self.episode + self.steps, np.float32)

    def pay(self, action):
        return float(action)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.steps = self.episode + 1, 0
        if seed is not None:
            self.episode, self.given_seed = 0, seed
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        over = self.steps >= self.limit
        flags = over and self.terminates, over and not self.terminates
        return self.observe(), self.pay(action), *flags, {"steps": self.steps}

    def state_dict(self):
        return {"episode": self.episode, "steps": self.steps}

    def load_state_dict(self, state):
        self.episode, self.steps = state["episode"], state["steps"]


class Chatty(Ticker):
    """Its infos have Python's and NumPy's types, and a reset's say what the reset was given."""

    def reset(self, *, seed=None, options=None):
        observation, _ = super().reset(seed=seed)
        return observation, {"episode": self.episode, "seed": seed, "options": options}

    def step(self, action):
        *results, info = super().step(action)
        if action:
            info |= {"won": True, "_half": np.float32(0.5), "totals": {"r": 1.5, "seen": [1, 2]}}
        return *results, info
