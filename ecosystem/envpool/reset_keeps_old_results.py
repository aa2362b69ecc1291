"""After EnvPool's `async_reset`, `recv` first returns the steps that were sent before it."""

import sys
import time

import envpool
import numpy as np

CLAUSES = ["async/reset-drains-or-is-refused"]

if __name__ == "__main__":
    envs = envpool.make_gymnasium("CartPole-v1", num_envs=4, batch_size=2)
    envs.async_reset()
    envs.recv(), envs.recv()
    envs.send(np.zeros(4, int), np.arange(4))
    time.sleep(0.5)
    envs.async_reset()
    steps = envs.recv()[-1]["elapsed_step"]
    print(f"seen: elapsed_step {steps} after the reset\nexpected: [0 0], or an error")
    sys.exit(bool(steps.any()))
