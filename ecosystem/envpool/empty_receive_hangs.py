"""EnvPool's `recv` never returns if no row is in flight."""

import os
import threading

import envpool

CLAUSES = ["async/hopeless-receive-raises"]

if __name__ == "__main__":
    envs = envpool.make_gymnasium("CartPole-v1", num_envs=4, batch_size=2)
    envs.async_reset()
    envs.recv(), envs.recv()
    caller = threading.Thread(target=envs.recv, daemon=True)
    caller.start()
    caller.join(3)
    hangs = caller.is_alive()
    print(f"seen: the call {'hangs' if hangs else 'is over'}\nexpected: an error", flush=True)
    os._exit(hangs)
