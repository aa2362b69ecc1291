"""Masks and row numbers in the form that a simulator's own results have."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any


def like(observations: Any, array: Any) -> Any:
    """`array` as a tensor on the device of these observations, if they are tensors."""
    while isinstance(observations, Mapping | tuple):
        parts = observations.values() if isinstance(observations, Mapping) else observations
        observations = next(iter(parts), None)
    if not hasattr(observations, "detach"):
        return array
    return sys.modules["torch"].as_tensor(array, device=observations.device)
