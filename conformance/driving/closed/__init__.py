"""Drives a closed subject, and records its runs."""
