"""Probes: the sub-envs that the kit hands to a subject, whose every value is known beforehand."""
