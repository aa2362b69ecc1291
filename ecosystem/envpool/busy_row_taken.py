"""EnvPool takes a second action for a row whose result is unread, and a repeated id."""

import sys
import time

import envpool
import numpy as np

CLAUSES = ["async/busy-row-is-refused", "async/bad-ids-are-refused"]


def taken(*sends):
    envs = envpool.make_gymnasium("CartPole-v1", num_envs=4, batch_size=2, num_threads=1)
    envs.async_reset()
    envs.recv(), envs.recv()
    try:
        for ids in sends:
            envs.send(np.zeros(len(ids), int), np.array(ids))
            time.sleep(0.1)
    except Exception:
        return None
    return envs.recv()[-1]["env_id"].tolist()


if __name__ == "__main__":
    seen = taken([1], [1]), taken([1, 1])
    print(f"seen: batches with the ids {seen[0]} and {seen[1]}\nexpected: two errors")
    sys.exit(any(seen))
