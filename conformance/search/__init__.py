"""Looks for programs that show a fault, and for the shortest of them."""
