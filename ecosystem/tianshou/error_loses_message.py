"""A sub-env's error ends its worker, and the caller gets a bare EOFError."""

import sys

import gymnasium
from tianshou.env import ShmemVectorEnv, SubprocVectorEnv

CLAUSES = ["lifecycle/error-keeps-its-message"]


def message(kind):
    workers = kind([lambda: gymnasium.make("CartPole-v1")])
    try:
        workers.reset(options={"low": 1, "high": 0})
    except Exception as error:
        return repr(error)
    return "no error"


if __name__ == "__main__":
    messages = message(SubprocVectorEnv), message(ShmemVectorEnv)
    print(f"seen: {messages}\nexpected: CartPole's complaint about the lower bound")
    sys.exit(not all("bound" in text for text in messages))
