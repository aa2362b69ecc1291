"""Subjects with `send` and `recv`."""
