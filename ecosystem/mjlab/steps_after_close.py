"""A step after close is accepted."""

import sys

import mjlab.tasks  # noqa: F401  (registers the tasks)
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.tasks.registry import load_env_cfg

CLAUSES = ["lifecycle/use-after-close-is-refused"]

if __name__ == "__main__":
    config = load_env_cfg("Mjlab-Cartpole-Balance")
    config.scene.num_envs = 2
    env = ManagerBasedRlEnv(config, device="cpu")
    env.reset()
    env.close()
    try:
        env.step(torch.zeros(2, 1))
    except Exception as error:
        print(f"seen: {error!r}\nexpected: an error")
    else:
        print("seen: the step returned\nexpected: an error")
        sys.exit(1)
