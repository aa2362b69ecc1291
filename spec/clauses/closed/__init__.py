"""How each clause is checked on a subject that takes no probes, and the clauses for these alone."""
