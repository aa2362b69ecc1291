"""A seeded reset seeds the caller's global generators, from which the rows draw."""

import sys

import mjlab.tasks  # noqa: F401  (registers the tasks)
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.tasks.registry import load_env_cfg

CLAUSES = ["seeding/global-generators-are-left-alone"]

if __name__ == "__main__":
    config = load_env_cfg("Mjlab-Cartpole-Balance")
    config.scene.num_envs = 2
    env = ManagerBasedRlEnv(config, device="cpu")
    draws = []
    for _ in range(2):
        env.reset(seed=0)
        draws.append(torch.rand(()).item())
    print(f"seen: the caller draws {draws} after two resets\nexpected: two different numbers")
    sys.exit(draws[0] == draws[1])
