"""The TensorDict face of the engine.

Workers import this package to find their runner, so it imports nothing itself: a worker whose
rows are Gymnasium envs must not load torch.
"""
