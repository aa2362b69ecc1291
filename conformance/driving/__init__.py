"""Drives a subject for the checks. Each class here meets the protocol of its name in `spec`."""
