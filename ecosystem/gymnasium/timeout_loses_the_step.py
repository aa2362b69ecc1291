"""After `step_wait` has timed out, it cannot be called again, and later steps lag by one."""

import multiprocessing
import sys
import time

import gymnasium
import numpy as np

CLAUSES = ["async/timeout-loses-nothing"]


class Slow(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        time.sleep(0.5)
        return action, float(action), False, False, {}


if __name__ == "__main__":
    envs = gymnasium.vector.AsyncVectorEnv([Slow])
    envs.reset()
    envs.step_async(np.array([1]))
    try:
        envs.step_wait(timeout=0.01)
    except multiprocessing.TimeoutError:
        try:
            envs.step_wait()
        except gymnasium.error.NoAsyncCallError as error:
            print(f"seen: {error!r}\nexpected: the step's results")
    reward = envs.step(np.array([2]))[1][0]
    print(f"seen: the next step pays {reward}\nexpected: 2.0")
    envs.close(terminate=True)
    sys.exit(int(reward != 2))
