"""SB3 accepts rows with different action spaces, and declares that of the first row for all."""

import sys

from gymnasium import make
from gymnasium.wrappers import RescaleAction
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

CLAUSES = ["heterogeneous/declared-spaces-cover-every-row"]
MOTORS = [lambda: RescaleAction(make("Pendulum-v1"), -1.0, 1.0), lambda: make("Pendulum-v1")]

if __name__ == "__main__":
    limits = []
    for motors in DummyVecEnv(MOTORS), SubprocVecEnv(MOTORS):
        limits += motors.action_space.high.tolist()
        motors.close()
    print(f"seen: actions up to {limits}\nexpected: up to 2 for row 1, or a refusal")
    sys.exit(min(limits) < 2)
