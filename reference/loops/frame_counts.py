"""Checks the counts that a loop is given."""

import numbers
from typing import cast


def count(name: str, value: object, *, least: int = 1) -> int:
    """`value` as an int. A whole float such as 1e6 is accepted, as people write frames that way."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise TypeError(f"{name} must be a whole number, got {value!r}.")
    whole = int(cast(int, value))
    if whole < least:
        raise ValueError(f"{name} must be at least {least}, got {whole}.")
    return whole


def share(name: str, frames: int, parts: int, of: str) -> int:
    """Each part's share of `frames`."""
    each, left = divmod(frames, parts)
    if left:
        nearest = f"{each * parts} or {(each + 1) * parts}" if each else str(parts)
        raise ValueError(
            f"{name}={frames} does not divide among the {parts} {of}. "
            f"It must be a multiple of {parts}, such as {nearest}."
        )
    return each


def frame_limit(total_frames: object) -> int | None:
    """`total_frames` as a limit; None for -1, which means no end."""
    total = count("total_frames", total_frames, least=-1)
    return None if total == -1 else total
