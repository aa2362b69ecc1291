"""VecFrameStack returns its own buffer, which the next reset overwrites."""

import sys

from stable_baselines3.common import env_util, vec_env

CLAUSES = ["ownership/returned-values-stay-put"]

stacked = vec_env.VecFrameStack(env_util.make_vec_env("MountainCar-v0", seed=0), n_stack=2)
kept = stacked.reset()
expected = kept.tolist()
stacked.reset()
print(f"seen: {kept.tolist()}\nexpected: {expected}")
sys.exit(kept.tolist() != expected)
