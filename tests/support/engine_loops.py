"""Runs a test with each of the engine's two row loops."""

import pytest

from vecspec.reference.engine import compiled

needs_compiled = pytest.mark.skipif(bool(compiled._absence), reason="the row loop is not compiled")


def both_loops(test):
    loops = ["python", pytest.param("compiled", marks=needs_compiled)]
    test = pytest.mark.parametrize("row_loop", loops, indirect=True)(test)
    return pytest.mark.usefixtures("row_loop")(test)
