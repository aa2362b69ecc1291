"""A masked reset takes the mask out of the caller's options, so their next use resets every row."""

import sys

import gymnasium as gym
import numpy as np

CLAUSES = ["ownership/reset-arguments-are-not-mutated"]


def keys_left(vectorization_mode):
    batch = gym.make_vec("Pendulum-v1", 3, vectorization_mode=vectorization_mode)
    options = {"reset_mask": np.arange(3) == 1}
    batch.reset()
    batch.reset(options=options)
    batch.close()
    return sorted(options)


if __name__ == "__main__":
    left = [keys_left("sync"), keys_left("async")]
    print("seen:", left)
    print("expected: ['reset_mask'] from both")
    sys.exit([] in left)
