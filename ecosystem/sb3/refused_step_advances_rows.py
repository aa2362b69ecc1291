"""A step with too few actions is refused only after the first rows have taken theirs."""

import contextlib
import sys

import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

CLAUSES = ["lifecycle/refused-step-advances-no-row"]


def first_row_steps(kind):
    venv = kind([lambda: gym.make("CartPole-v1")] * 2)
    venv.reset()
    with contextlib.suppress(IndexError, ValueError):
        venv.step([0])
    for remote in getattr(venv, "remotes", ()):
        if remote.poll(2):
            remote.recv()  # the result of the refused step, which would be taken for the answer
    (steps,) = venv.get_attr("_elapsed_steps", indices=0)
    venv.close()
    return steps


if __name__ == "__main__":
    counts = list(map(first_row_steps, (DummyVecEnv, SubprocVecEnv)))
    print(f"seen: row 0 took {counts} steps\nexpected: [0, 0]")
    sys.exit(counts != [0, 0])
