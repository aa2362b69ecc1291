"""Runs the clauses on a subject and reports the verdicts.

pytest loads this package in every project that has it installed, so it imports nothing until a
name is used.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vecspec.conformance.items import clause_tests
    from vecspec.conformance.replaying import replay

__all__ = ["clause_tests", "replay"]

_MODULES = {"clause_tests": "items", "replay": "replaying"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
