"""The clauses. Every module in this package is loaded, and registers its own."""
