"""device: where results and actions are, and when a transfer is complete."""

SECTIONS = ("placement",)
