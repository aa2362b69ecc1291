"""A mask restarts every row, a refused step counts towards the limit, and close changes nothing."""

import sys
from contextlib import suppress

import gymnasium as gym
import numpy as np

CLAUSES = [
    "reset/mask-is-honoured-or-refused",
    "lifecycle/refused-step-advances-no-row",
    "lifecycle/use-after-close-is-refused",
]

if __name__ == "__main__":
    envs, seen = gym.make_vec("phys2d/CartPole-v1", 2, max_episode_steps=2), {}
    before, _ = envs.reset(seed=0)
    after, _ = envs.reset(options={"reset_mask": np.array([False, True])})
    seen["row 0 restarts outside the mask"] = bool((before[0] != after[0]).any())
    with suppress(ValueError):
        envs.step(np.zeros(3, int))
    seen["one step reaches a limit of two"] = bool(envs.step(np.zeros(2, int))[3].all())
    envs.close()
    seen["a step after close returns"] = bool(envs.step(np.zeros(2, int)))
    print(f"seen: {seen}\nexpected: none of them")
    sys.exit(all(seen.values()))
