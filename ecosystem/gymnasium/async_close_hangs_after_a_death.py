"""After a worker has died in a step, close waits for answers that the step has already read."""

import contextlib
import os
import sys
import threading

import gymnasium as gym

CLAUSES = ["lifecycle/close-ends-after-a-failure"]


class Fragile(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return os._exit(1) if action else (0, 0.0, False, False, {})


if __name__ == "__main__":
    envs = gym.vector.AsyncVectorEnv([Fragile] * 2)
    envs.reset()
    with contextlib.suppress(EOFError):
        envs.step([0, 1])
    closing = threading.Thread(target=envs.close, daemon=True)
    closing.start()
    closing.join(3)
    hangs = closing.is_alive()
    print(f"seen: close {'still waits' if hangs else 'has ended'} after 3 s\nexpected: it ends")
    sys.exit(hangs)
