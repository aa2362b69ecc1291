"""At a time-out, PPO adds the value of the observation before the step, not of the final one."""

import sys

import torch
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

CLAUSES = ["loop/bootstrap-is-not-approximated"]

state, final, first = (TensorDict({"clock": torch.tensor([[t]])}, [1]) for t in (4.0, 5.0, 0.0))
groups, gaussian = {"all": ["clock"]}, {"class_name": "GaussianDistribution"}
actor = MLPModel(state, groups, "all", 1, [4], distribution_cfg=gaussian)
critic = MLPModel(state, groups, "all", 1, [4])
storage = RolloutStorage("rl", 1, 1, state, [1])
critic.forward = lambda observations: observations["clock"]
learner = PPO(actor, critic, storage, gamma=0.5)
with torch.no_grad():
    learner.act(state)
    extras = {"time_outs": torch.ones(1), "final_obs": final}
    learner.process_env_step(first, torch.zeros(1), torch.ones(1), extras)
    learner.compute_returns(first)
target = storage.returns.item()
print(f"seen: a target of {target}\nexpected: 2.5, half the final observation's value")
sys.exit(int(target != 2.5))
