"""Checks a subject that takes no probes: records runs of it, and holds them against each other."""
