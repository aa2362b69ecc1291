"""What a training loop must store, as pure functions from what happened and what it returned.

Read in this order: `witnesses` and `critic` (what the loop is given), `history` (what happened),
`entries` (what it stored), `review` and `judge`, then the comparisons that those call: `coverage`,
`transitions`, `returns` and `endings`. `summary` ties the result to the clauses.
"""
