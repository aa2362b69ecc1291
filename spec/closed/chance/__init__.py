"""Relations about draws that are alike more often than chance explains."""
