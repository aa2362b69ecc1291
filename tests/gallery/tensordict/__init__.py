"""Batches of TensorDict envs, each built as `Class(td_env_fns)`."""
