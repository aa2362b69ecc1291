"""async: actions are sent to some rows, and results are taken from those that are ready."""

SECTIONS = ("histories", "misuse", "waiting", "lifecycle")
