"""Probes and tools for subjects that speak TensorDict.

`leaves`, `plain_row`, `torchrl_row`, `races`, `streams` and `team_run` import torch. The other
modules do not, so that clauses, and workers with Gymnasium rows, can load them without it.
"""
