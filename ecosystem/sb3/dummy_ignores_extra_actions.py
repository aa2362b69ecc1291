"""DummyVecEnv takes a batch with more actions than rows, and drops the rest."""

import sys

import numpy as np
from stable_baselines3.common.env_util import make_vec_env

CLAUSES = ["lifecycle/wrong-length-is-refused"]

two_rows = make_vec_env("CartPole-v1", n_envs=2)
two_rows.reset()
try:
    seen = f"{len(two_rows.step(np.ones(5, int))[1])} rewards for 5 actions"
except (ValueError, AssertionError):
    seen = "an error"
print(f"seen: {seen}\nexpected: an error")
sys.exit(seen != "an error")
