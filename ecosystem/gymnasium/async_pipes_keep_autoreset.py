"""Without shared memory, AsyncVectorEnv's reset leaves a pending autoreset in place."""

import sys
from functools import partial

import gymnasium
import numpy as np

CLAUSES = ["reset/full-reset-cancels-autoreset", "reset/mask-cancels-autoreset"]

if __name__ == "__main__":
    one_step = partial(gymnasium.make, "MountainCar-v0", max_episode_steps=1)
    paid = {}
    for name, options in {"full": None, "masked": {"reset_mask": np.array([True])}}.items():
        envs = gymnasium.vector.AsyncVectorEnv([one_step], shared_memory=False)
        envs.reset()
        envs.step([0])
        envs.reset(options=options)
        paid[name] = envs.step([0])[1].item()
        envs.close()
    print(f"seen: the first step after each reset pays {paid}\nexpected: -1.0, as every real step")
    sys.exit(any(reward != -1 for reward in paid.values()))
