"""Relations about what one run looks like: starts, clocks and time limits."""
