"""Runs a test with each of the engine's two row loops."""

from importlib.util import find_spec

import pytest

needs_compiled = pytest.mark.skipif(
    not find_spec("vecspec.reference.engine._row_loop"), reason="the row loop is not compiled"
)


def both_loops(test):
    loops = ["python", pytest.param("compiled", marks=needs_compiled)]
    test = pytest.mark.parametrize("row_loop", loops, indirect=True)(test)
    return pytest.mark.usefixtures("row_loop")(test)
