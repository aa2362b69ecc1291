"""Presents each vector env library as a `Subject`, one module a library."""
