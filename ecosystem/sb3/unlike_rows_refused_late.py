"""SB3 accepts rows of different shapes, and raises a NumPy error at the first reset."""

import sys

import gymnasium
from stable_baselines3.common import vec_env

CLAUSES = ["heterogeneous/refusal-comes-at-construction"]
ROWS = [lambda: gymnasium.make("CartPole-v1"), lambda: gymnasium.make("Acrobot-v1")]


def refused_at(kind):
    stage = "construction"
    try:
        venv = kind(ROWS)
        stage = "reset"
        venv.reset()
    except ValueError:
        return stage
    return "no call"


if __name__ == "__main__":
    stages = refused_at(vec_env.DummyVecEnv), refused_at(vec_env.SubprocVecEnv)
    print(f"seen: refused at {stages}\nexpected: refused at construction")
    sys.exit("reset" in stages)
