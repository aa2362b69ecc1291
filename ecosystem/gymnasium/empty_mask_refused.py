"""A reset mask that is set for no row raises, where it could do nothing."""

import sys

import gymnasium as gym
import numpy as np

CLAUSES = ["reset/empty-mask-is-accepted"]

if __name__ == "__main__":
    seen = {}
    for mode in ("sync", "async"):
        envs = gym.make_vec("CartPole-v1", 2, vectorization_mode=mode)
        envs.reset(seed=0)
        try:
            envs.reset(options={"reset_mask": np.array([False, False])})
            seen[mode] = "accepted"
        except (ValueError, AssertionError) as error:
            seen[mode] = type(error).__name__
        envs.close()
    print(f"seen: {seen}\nexpected: accepted by both")
    sys.exit(set(seen.values()) != {"accepted"})
