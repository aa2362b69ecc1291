"""What the kit writes: results in each format, reproductions, and the specification."""
