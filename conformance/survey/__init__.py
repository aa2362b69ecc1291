"""Finds the dialect that a subject really speaks."""
