"""With a smaller batch, ALE's `reset` returns an unread step, and a second `send` is taken."""

import os
import time

import numpy as np
from ale_py.vector_env import AtariVectorEnv

CLAUSES = ["async/busy-row-is-refused", "async/reset-drains-or-is-refused"]


def with_a_step_unread():
    envs = AtariVectorEnv("breakout", 2, batch_size=1, noop_max=0, use_fire_reset=False)
    envs.reset(seed=0)
    envs.recv()
    envs.send(np.zeros(1, int))
    time.sleep(1)
    return envs


if __name__ == "__main__":
    first, second = with_a_step_unread(), with_a_step_unread()
    frames = first.reset(seed=0)[1]["episode_frame_number"]
    print(f"seen: the reset returned frame {frames} of an episode\nexpected: frame [0]")
    second.send(np.zeros(1, int))
    print("seen: a second send returned\nexpected: an error", flush=True)
    os._exit(bool(frames.any()))
