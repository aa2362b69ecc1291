"""What one run shows directly."""
