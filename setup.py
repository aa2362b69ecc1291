"""The one part of the build that pyproject.toml cannot state. Without a compiler it is skipped."""

from setuptools import Extension, setup

ROW_LOOP = Extension(
    "vecspec.reference.engine._row_loop",
    [
        f"reference/engine/c/{name}.c"
        for name in ("module", "gym_runner", "trees", "infos", "mailbox")
    ],
    depends=["reference/engine/c/row_loop.h"],
    optional=True,
)

setup(ext_modules=[ROW_LOOP])
