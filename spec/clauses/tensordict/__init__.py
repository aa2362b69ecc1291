"""The clauses for subjects that speak TensorDict."""
