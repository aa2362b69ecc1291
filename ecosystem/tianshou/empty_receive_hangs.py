"""With `wait_num`, Tianshou's `step(None)` spins for ever if no row is in flight."""

import os
import threading

import gymnasium
from tianshou.env import SubprocVectorEnv

CLAUSES = ["async/hopeless-receive-raises"]

if __name__ == "__main__":
    envs = SubprocVectorEnv([lambda: gymnasium.make("CartPole-v1")] * 2, wait_num=1)
    envs.reset()
    caller = threading.Thread(target=envs.step, args=(None,), daemon=True)
    caller.start()
    caller.join(3)
    hangs = caller.is_alive()
    print(f"seen: the call {'hangs' if hangs else 'is over'}\nexpected: an error", flush=True)
    envs.close()
    os._exit(hangs)
