"""GAE(shifted=True) leaves a row's last step out of the loss once the row has a truncation."""

import sys

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.objectives.value import GAE

CLAUSES = ["loop/last-steps-are-valid"]

done = torch.tensor([[True], [False], [False], [False]])
results = {"observation": torch.ones(4, 1), "reward": torch.zeros(4, 1)}
results |= {"done": done, "terminated": torch.zeros_like(done)}
batch = TensorDict({"observation": torch.ones(4, 1), "next": results}, [4])
critic = TensorDictModule(lambda observation: 10 * observation, ["observation"], ["state_value"])
valid = GAE(gamma=0.5, lmbda=0.95, value_network=critic, shifted=True)(batch)["shifted_valid"]
print(f"seen: the loss keeps the steps {valid.flatten().tolist()}\nexpected: all four")
sys.exit(int(not valid.all()))
