"""lifecycle: errors, misuse, closing and attributes."""

SECTIONS = ("errors", "failures", "misuse", "closing", "attributes", "wrappers", "simulators")
