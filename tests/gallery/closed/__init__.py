"""Closed simulators, each built as `Class(num_envs)`."""
