"""A reset whose env_ids is empty raises, as a loop's does on a step at which no row ended."""

import sys

import mjlab.tasks  # noqa: F401  (registers the tasks)
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.tasks.registry import load_env_cfg

CLAUSES = ["reset/empty-mask-is-accepted"]

if __name__ == "__main__":
    config = load_env_cfg("Mjlab-Cartpole-Balance")
    config.scene.num_envs = 2
    env = ManagerBasedRlEnv(config, device="cpu")
    env.reset()
    try:
        env.reset(env_ids=torch.zeros(0, dtype=torch.int64))
    except RuntimeError as error:
        print(f"seen: {error!r}\nexpected: no row is reset")
        sys.exit(1)
