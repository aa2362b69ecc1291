"""The clauses that each broken loop fails, and no others."""

from gallery.loops.broken import BROKEN

EXPECTED = {loop.__name__: tuple(clauses) for loop, (_, clauses, _) in BROKEN.items()}
