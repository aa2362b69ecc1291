"""TorchRL's threaded `AsyncEnvPool` takes a repeated id, and its error names no row."""

import sys

import torch
from torchrl.envs import AsyncEnvPool, GymEnv

CLAUSES = ["async/bad-ids-are-refused", "async/error-names-its-row"]

if __name__ == "__main__":
    pool = AsyncEnvPool([lambda: GymEnv("CartPole-v1", categorical_action_encoding=True)] * 4)
    state = pool.reset()
    pool.async_step_and_maybe_reset_send(state[:2].set("action", torch.tensor([0, 0])), [0, 0])
    ids = pool.async_step_and_maybe_reset_recv(2)[1]["env_index"]
    print(f"seen: a batch with the ids {ids}\nexpected: an error")
    pool.async_step_and_maybe_reset_send(state[3:].set("action", torch.tensor([7])), [3])
    try:
        pool.async_step_and_maybe_reset_recv(1)
    except Exception as error:
        print(f"seen: {error!r}\nexpected: an error that names row 3")
    pool.close()
    sys.exit(ids == [0, 0])
