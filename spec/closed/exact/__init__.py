"""Relations between two runs that must be equal."""
