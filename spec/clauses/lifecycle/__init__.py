"""lifecycle: errors, misuse, closing and attributes."""

SECTIONS = ("errors", "misuse", "closing", "attributes", "simulators")
