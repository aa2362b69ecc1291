"""PPO stores the observation after the env's step, from a reference that it took before."""

import sys

import torch
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

CLAUSES = ["loop/stored-values-do-not-change"]

state = TensorDict({"clock": torch.zeros(1, 1)}, [1])
groups, gaussian = {"all": ["clock"]}, {"class_name": "GaussianDistribution"}
actor = MLPModel(state, groups, "all", 1, [4], distribution_cfg=gaussian)
critic = MLPModel(state, groups, "all", 1, [4])
storage = RolloutStorage("rl", 1, 1, state, [1])
learner = PPO(actor, critic, storage)
with torch.no_grad():
    learner.act(state)
    state["clock"] += 1  # the step of an env that reuses its buffer
    learner.process_env_step(state, torch.zeros(1), torch.zeros(1), {})
stored = storage.observations["clock"].item()
print(f"seen: the action is filed under clock {stored}\nexpected: 0.0, on which it was chosen")
sys.exit(int(stored != 0))
