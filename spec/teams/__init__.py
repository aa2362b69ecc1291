"""What the clauses for TensorDict subjects share: the model of a batch of teams, and drills."""
