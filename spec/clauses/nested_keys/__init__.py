"""nested-keys: every value reaches its row and its key intact."""

SECTIONS = ("spaces", "values", "forms", "totals", "declarations", "teams", "agents")
