"""Subjects that the kit knows by their shape: simulators, JAX envs and batches of games."""
