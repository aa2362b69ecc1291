"""One row of actions is repeated for the whole batch."""

import sys

import mjlab.tasks  # noqa: F401  (registers the tasks)
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.tasks.registry import load_env_cfg

CLAUSES = ["lifecycle/one-action-is-not-broadcast"]

if __name__ == "__main__":
    config = load_env_cfg("Mjlab-Cartpole-Balance")
    config.scene.num_envs = 2
    env = ManagerBasedRlEnv(config, device="cpu")
    env.reset()
    try:
        env.step(torch.zeros(1, 1))
    except Exception as error:
        print(f"seen: {error!r}\nexpected: an error")
    else:
        print("seen: one action for two rows was taken\nexpected: an error")
        sys.exit(1)
