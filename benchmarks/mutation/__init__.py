"""Measures the kit by the share of small mechanical faults that it finds: see docs/mutation.md."""
