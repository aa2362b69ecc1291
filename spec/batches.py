"""Between a batch of nested values and its rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from vecspec.spec.subject import PerRow
from vecspec.spec.trees import Missing, is_sequence, show


def row_of(batch: Any, index: int, width: int, like: Any = None) -> Any:
    """One row of a batched value, without a copy; `Missing` where it has no `width` rows.

    `like` is a value of one row. It tells a Tuple space from a tuple of rows.
    """
    if isinstance(batch, Mapping):
        inner = like if isinstance(like, Mapping) else {}
        return {key: row_of(item, index, width, inner.get(key)) for key, item in batch.items()}
    if isinstance(batch, list | tuple) and not isinstance(batch, PerRow):
        if isinstance(like, tuple) and len(like) == len(batch):
            return tuple(row_of(b, index, width, a) for a, b in zip(like, batch, strict=True))
        if like is None and isinstance(batch, tuple) and not all(isinstance(b, str) for b in batch):
            return tuple(row_of(item, index, width) for item in batch)
    if not (is_sequence(batch) or getattr(batch, "ndim", 0) > 0):
        return Missing(f"{show(batch)} in place of {width} rows")
    if len(batch) != width:
        return Missing(f"{len(batch)} rows in place of {width}")
    return batch[index]


def split_rows(batch: Any) -> list[Any]:
    """The rows of stacked actions, as views, for a library that takes one action for each row."""
    if isinstance(batch, Mapping):
        columns = [split_rows(item) for item in batch.values()]
        return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(batch, tuple) and not all(isinstance(item, str) for item in batch):
        return list(zip(*map(split_rows, batch), strict=True))
    return list(batch)


def stack_rows(rows: list[Any]) -> Any:
    """Stack alike values as Gymnasium does."""
    first = rows[0]
    if isinstance(first, Mapping):
        return {key: stack_rows([row[key] for row in rows]) for key in first}
    if isinstance(first, tuple):
        return tuple(stack_rows(list(column)) for column in zip(*rows, strict=True))
    return tuple(rows) if isinstance(first, str) else np.array(rows)
