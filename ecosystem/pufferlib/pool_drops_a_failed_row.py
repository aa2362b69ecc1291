"""A row that raises ends its worker, and the pool goes on with the others as if it were slow."""

import sys

import gymnasium
import numpy as np
from pufferlib import vector
from pufferlib.emulation import GymnasiumPufferEnv

CLAUSES = ["async/error-reaches-the-caller"]

if __name__ == "__main__":
    keywords = {"backend": vector.Multiprocessing, "num_envs": 2, "batch_size": 1, "overwork": True}
    pool = vector.make(lambda: GymnasiumPufferEnv(gymnasium.make("CartPole-v1")), **keywords)
    pool.async_reset()
    for action in (0, 7):  # only the first action is checked, and the second raises in a worker
        (victim,) = pool.recv()[-2]
        pool.send(np.array([action]))
    pool.processes[victim].join(10)
    rows = set()
    for _ in range(100):
        rows.update(pool.recv()[-2].tolist())
        pool.send(np.array([0]))
    pool.close()
    print(f"seen: 100 more batches, all of the rows {rows}\nexpected: row {victim}'s error")
    sys.exit(victim not in rows)
