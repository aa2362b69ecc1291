"""ALE's `recv` never returns if no row is in flight."""

import os
import threading

from ale_py.vector_env import AtariVectorEnv

CLAUSES = ["async/hopeless-receive-raises"]

if __name__ == "__main__":
    envs = AtariVectorEnv("breakout", 2, batch_size=1)
    envs.reset()
    envs.recv()
    caller = threading.Thread(target=envs.recv, daemon=True)
    caller.start()
    caller.join(3)
    hangs = caller.is_alive()
    print(f"seen: the call {'hangs' if hangs else 'is over'}\nexpected: an error", flush=True)
    os._exit(hangs)
