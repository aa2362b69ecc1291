"""GAE(shifted=True) clears "terminated" on the last step that fits its budget."""

import sys

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.objectives.value import GAE

CLAUSES = ["loop/termination-stops-the-bootstrap"]

# A truncation pushes the last step out, and a termination is before that. Every value is 10.
done, terminated = torch.tensor([[1, 0, 1, 0], [0, 0, 1, 0]], dtype=torch.bool)[..., None]
results = {"observation": torch.ones(4, 1), "reward": torch.zeros(4, 1)}
results |= {"done": done, "terminated": terminated}
batch = TensorDict({"observation": torch.ones(4, 1), "next": results}, [4])
critic = TensorDictModule(lambda observation: 10 * observation, ["observation"], ["state_value"])
batch = GAE(gamma=0.5, lmbda=0.95, value_network=critic, shifted=True)(batch)
target, valid = batch["value_target"][2].item(), batch["shifted_valid"][2].item()
print(f"seen: the terminated step has the target {target}, and valid is {valid}\nexpected: 0.0")
sys.exit(int(valid and target != 0))
