"""DummyVecEnv goes on driving its sub-envs after close."""

import sys

import gymnasium
from stable_baselines3.common.vec_env import DummyVecEnv

CLAUSES = ["lifecycle/use-after-close-is-refused"]

venv = DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")])
venv.close()
try:
    observations = venv.reset()
    venv.step([[0.0]])
except Exception as error:
    print(f"seen: {error!r}, as expected")
    sys.exit(0)
print(f"seen: a reset to {observations}, and a step\nexpected: an error")
sys.exit(1)
