"""What the kit finds out about a subject before it judges: the ground of every relation."""
