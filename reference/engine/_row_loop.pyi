from collections.abc import Callable
from typing import Any

INTERFACE: int

def store(plan: Any, otherwise: Callable[[Any], Any], value: Any, /) -> Any:
    """Copy each leaf to its place and return None. If any is unusual, return `otherwise(value)`."""

def split(plan: Any, num_rows: int, /) -> Any:
    """Call each leaf for an item a row, and return a nested value for each row."""

def assemble(plan: Any, /) -> Any:
    """Call each leaf, and return the nested value."""

def pack(otherwise: Callable[[dict[int, Any]], Any], infos: dict[int, Any], /) -> Any:
    """As `infos.pack`, if the infos make a table. Else it returns `otherwise(infos)`."""

def merge(otherwise: Callable[[Any, int], Any], parts: Any, num_rows: int, /) -> Any:
    """As `infos.merge`, if the parts make one table. Else it calls `otherwise` on the rest."""

def post(box: tuple[memoryview, ...], payload: bytes, /) -> bool:
    """Put a message in the box and signal it, if it fits."""

def watch(box: tuple[memoryview, ...], number: int, seconds: float, /) -> bool:
    """As `Channel._watch`, for the message of that number."""

def step_rows(
    runner: Any,
    autoreset: int,
    actions: Any,
    infos: dict[int, Any],
    final_infos: dict[int, Any],
    /,
) -> list[Any]:
    """As `GymRunner._step_rows`."""
