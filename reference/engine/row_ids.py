"""Checks which rows `send` and `recv` are asked for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from gymnasium.error import NoAsyncCallError

from vecspec.reference.engine.options import is_whole

_NAMED = 8


def name_ids(rows: Sequence[int]) -> str:
    more = f" and {len(rows) - _NAMED} more" if len(rows) > _NAMED else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:_NAMED]))}{more}"


def checked_ids(env_id: Any, num_rows: int) -> list[int]:
    """Distinct rows, from a list, an array or a tensor."""
    given = _plain(env_id)
    if not isinstance(given, Iterable):
        raise TypeError(f"env_id must list the rows, as in [0, 2], but is {env_id!r:.80}")
    rows = [row if type(row) is int else _plain(row) for row in given]
    for row in rows:
        if type(row) is not int:
            hint = ". For a mask, pass mask.nonzero()[0]" if isinstance(row, bool) else ""
            raise TypeError(f"env_id must hold whole numbers, but has {row!r:.80}{hint}")
        if not 0 <= row < num_rows:
            raise ValueError(f"env_id has {row}, but the rows are 0 to {num_rows - 1}")
    if len(set(rows)) < len(rows):
        repeated = [row for row, count in Counter(rows).items() if count > 1]
        raise ValueError(f"env_id repeats {name_ids(repeated)}; name each row once")
    return rows


def checked_count(batch_size: Any, wanted: list[int] | None, sent: Collection[int]) -> int:
    """How many rows a `recv` is to return. It raises if they could never come."""
    if not sent:
        raise NoAsyncCallError("recv() has no row in flight to wait for. Call send() first", "step")
    if wanted is not None:
        if batch_size is not None:
            raise ValueError("recv() takes batch_size or env_id, not both")
        if idle := [row for row in wanted if row not in sent]:
            raise ValueError(f"recv() asks for {name_ids(idle)}, with no step in flight")
        batch_size = len(wanted)
    if batch_size is None:
        return len(sent)
    if not is_whole(batch_size):
        raise TypeError(f"batch_size must be None or a whole number, not {batch_size!r}")
    if not 1 <= batch_size <= len(sent):
        raise ValueError(
            f"recv() asks for {batch_size} rows, but can give from 1 to the {len(sent)} in flight"
        )
    return int(batch_size)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
