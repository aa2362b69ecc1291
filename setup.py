"""The one part of the build that pyproject.toml cannot state. Without a compiler it is skipped."""

from setuptools import Extension, setup

ROW_LOOP = Extension(
    "vecspec.reference.engine._row_loop", ["reference/engine/_row_loop.c"], optional=True
)

setup(ext_modules=[ROW_LOOP])
