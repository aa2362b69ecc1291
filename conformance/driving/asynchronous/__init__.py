"""Drives a subject with `send` and `recv`."""
