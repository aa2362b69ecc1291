"""ownership: who may write to what."""

SECTIONS = ("values", "sharing", "functions")
