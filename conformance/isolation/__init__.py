"""Runs jobs in other processes. Only this folder knows the operating system."""
