"""heterogeneous: each row is an env of its own."""

SECTIONS = ("rows", "pace", "teams")
