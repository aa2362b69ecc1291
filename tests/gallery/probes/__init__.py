"""Batches of Gymnasium envs, each built as `Class(env_fns)`."""
