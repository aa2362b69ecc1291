"""Asynchronous stepping: how a check sends actions to some rows, and takes those that are ready."""
