"""A step with too many actions is refused only after every row has taken it."""

import sys
import time
from contextlib import suppress
from multiprocessing import Value

import gymnasium as gym
import numpy as np

CLAUSES = ["lifecycle/refused-step-advances-no-row"]


def steps_taken(kind, **keywords):
    count = Value("i", 0)

    def tally(reward):
        with count.get_lock():
            count.value += 1
        return reward

    def row():
        return gym.wrappers.TransformReward(gym.make("CartPole-v1"), tally)

    envs = kind([row, row], **keywords)
    envs.reset()
    with suppress(ValueError):
        envs.step(np.zeros(3, int))
    time.sleep(1)  # the workers step after the caller has got its error
    envs.close(terminate=True)
    return count.value


if __name__ == "__main__":
    taken = (
        steps_taken(gym.vector.SyncVectorEnv),
        steps_taken(gym.vector.AsyncVectorEnv, context="fork"),
    )
    print(f"seen: {taken} steps in Sync and Async\nexpected: (0, 0)")
    sys.exit(any(taken))
