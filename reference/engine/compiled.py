"""Chooses between the row loop in Python and its compiled twin, which an install may lack."""

from __future__ import annotations

import os
from typing import Literal

_VARIABLE = "VECSPEC_ROW_LOOP"
# Raised with each change to what the C and the Python expect of each other. An editable install
# keeps its old build when the source changes.
_INTERFACE = 1

try:
    from vecspec.reference.engine import _row_loop as loop
except (ImportError, AttributeError) as error:
    _absence: str | None = str(error)
else:
    current = getattr(loop, "INTERFACE", None) == _INTERFACE
    _absence = None if current else f"{loop.__file__} was built from another version"

__all__ = ["loop", "row_loop"]


def row_loop() -> Literal["compiled", "python"]:
    """Which loop steps the Gymnasium rows of an env that is built now.

    It is the compiled one if that was built, unless the variable VECSPEC_ROW_LOOP names one.
    """
    asked = os.environ.get(_VARIABLE, "").strip().lower()
    if asked not in ("", "compiled", "python"):
        raise ValueError(f"{_VARIABLE} is {asked!r}; use 'compiled' or 'python', or leave it unset")
    if asked == "compiled" and _absence:
        raise ImportError(
            f"{_VARIABLE} asks for the compiled row loop, which this install lacks ({_absence}). "
            "Install vecspec again where there are a C compiler and Python's headers"
        )
    return "python" if asked == "python" or _absence else "compiled"
