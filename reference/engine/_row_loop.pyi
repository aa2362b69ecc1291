from collections.abc import Callable
from typing import Any

def store(plan: Any, otherwise: Callable[[Any], Any], value: Any, /) -> Any:
    """Copy each leaf to its place and return None. If any is unusual, return `otherwise(value)`."""

def split(plan: Any, num_rows: int, /) -> Any:
    """Call each leaf for an item a row, and return a nested value for each row."""

def step_rows(
    runner: Any,
    autoreset: int,
    actions: Any,
    infos: dict[int, Any],
    final_infos: dict[int, Any],
    /,
) -> list[Any]:
    """As `GymRunner._step_rows`."""
