"""Gymnasium envs for the tests of the engine. Workers import this, so it stays light."""

import ctypes
import os
import signal
import threading
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Observes [row, episode, step], in one array that it reuses, as it does its info."""

    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012
    render_mode = "ansi"

    def __init__(self, row=0, length=3, closed_file=None):
        self.observation_space = spaces.Box(-1, 10**6, (3,), np.int64)
        self.action_space = spaces.Discrete(2)
        self.row, self.length, self.closed_file = row, length, closed_file
        self.state = np.array([row, -1, 0])
        self.info = {"trail": []}
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed_seen, self.options_seen = seed, options
        self.state[1:] = self.state[1] + 1, 0
        self.info["trail"].clear()
        return self._observe()

    def step(self, action):
        self.steps += 1
        self.state[2] += 1
        self.info["trail"].append(int(action))
        observation, info = self._observe()
        return observation, 1.0, self.state[2] >= self.length, False, info

    def _observe(self):
        self.info["state"] = self.state
        return self.state, self.info

    def pid(self):
        return os.getpid()

    def evaluate(self, function):
        return function()

    def render(self):
        return f"row {self.row}"

    def close(self):
        if self.closed_file:
            Path(self.closed_file).touch()


def counters(*lengths):
    return [partial(Counter, row, length) for row, length in enumerate(lengths)]


class Echo(gymnasium.Env):
    """Observes its action, and ends every second step."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return action, 0.0, False, self.steps == 2, {}


class Scripted(gymnasium.Env):
    """Returns from `step` whatever its attributes say."""

    action_space = spaces.Discrete(2)

    def __init__(self, space=None, **results):
        self.observation_space = space or spaces.Discrete(2)
        self.observation = self.observation_space.sample()
        self.reward, self.terminated, self.info = 0.0, False, {}
        vars(self).update(results)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation, self.reward, self.terminated, False, self.info


class Unpicklable(Exception):
    def __init__(self, message, code):
        super().__init__(message)
        self.lock = threading.Lock()


def raise_unpicklable():
    raise Unpicklable("the gripper jammed", 7)


def segfault():
    import faulthandler
    import resource

    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def hang():
    time.sleep(600)


def hang_holding_the_gil():
    print("hanging", flush=True)
    ctypes.PyDLL(None).sleep(600)


def interrupt(pid):
    time.sleep(0.3)
    os.kill(pid, signal.SIGINT)
    time.sleep(0.3)


class Faulty(Counter):
    """Calls `fault` once: in its constructor, or in the next call of the method named `when`."""

    def __init__(self, row, when=None, fault=None):
        super().__init__(row, length=10**6)
        self.when, self.fault = when, fault
        self._strike("construct")

    def _strike(self, now):
        if self.when == now:
            self.when = None
            self.fault()

    def reset(self, **kwargs):
        self._strike("reset")
        return super().reset(**kwargs)

    def step(self, action):
        self._strike("step")
        return super().step(action)

    def close(self):
        self._strike("close")


def die():
    signal.raise_signal(signal.SIGKILL)


class Flaky(Counter):
    """Calls `fault` in the next call of a method whose name is a file in `folder`, and removes it.

    So a test can strike from outside, and a rebuilt row is sound. With `always`, the file stays.
    """

    def __init__(self, row, length, folder, fault, always=False):
        super().__init__(row, length)
        self.folder, self.fault, self.always = Path(folder), fault, always
        self._strike("construct")

    def _strike(self, now):
        if (file := self.folder / f"{now}-{self.row}").exists():
            if not self.always:
                file.unlink()
            self.fault()

    def reset(self, **kwargs):
        self._strike("reset")
        return super().reset(**kwargs)

    def step(self, action):
        self._strike("step")
        return super().step(action)


class Gated(Counter):
    """Its calls wait while the file `folder/row` exists, so a test decides when they finish."""

    def __init__(self, row, length, folder):
        super().__init__(row, length)
        self.gate = Path(folder, str(row))

    def wait(self):
        while self.gate.exists():
            time.sleep(0.001)
        return self.row

    def reset(self, **kwargs):
        self.wait()
        return super().reset(**kwargs)

    def step(self, action):
        self.wait()
        return super().step(action)


def gated(folder, *lengths):
    return [partial(Gated, row, length, folder) for row, length in enumerate(lengths)]


def faulty(when=None, fault=None):
    """Four rows, of which row 2 has the fault."""
    return [partial(Faulty, row, when if row == 2 else None, fault) for row in range(4)]
