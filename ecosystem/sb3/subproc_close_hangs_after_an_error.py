"""After a sub-env has raised in a step, close waits for answers that the step has already read."""

import sys
from contextlib import suppress
from threading import Thread

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

CLAUSES = ["lifecycle/close-ends-after-a-failure"]

if __name__ == "__main__":
    venv = make_vec_env("CartPole-v1", 2, vec_env_cls=SubprocVecEnv)
    venv.reset()
    with suppress(EOFError):
        venv.step([0, 5])  # CartPole has no action 5
    (closer := Thread(target=venv.close, daemon=True)).start()
    closer.join(3)
    print("seen: after 3 s, close is still waiting:", closer.is_alive(), "\nexpected: False")
    sys.exit(closer.is_alive())
