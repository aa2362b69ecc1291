"""The probes as TensorDict envs.

`leaves`, `plain_row`, `torchrl_row` and `streams` import torch. `roles` and `rows` do not, so that
clauses, and workers with Gymnasium rows, can load them without it.
"""
