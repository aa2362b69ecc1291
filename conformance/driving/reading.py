"""Reads a subject's `Output` into one `RowResult` for each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from vecspec.spec.model import RowResult
from vecspec.spec.subject import Output, PerRow
from vecspec.spec.values import is_set, row_of


def contents(output: Output) -> dict[str, Any]:
    """The subject's own objects in an output, by name."""
    if not isinstance(output, Output):
        kind = type(output).__name__
        raise TypeError(f"an adapter's reset and step must return vecspec.spec.Output, not {kind}")
    values = {item.name: getattr(output, item.name) for item in fields(output)}
    return {name: value for name, value in values.items() if value is not None}


def rows_of(copied: dict[str, Any], likes: Sequence[Any]) -> list[RowResult | None]:
    """Each row's results in a snapshot of an output's contents; `None` for a row that it lacks.

    `likes` holds an observation of each row, for its structure, or `None` where none is known.
    """
    covered = [int(row) for row in copied.get("rows", range(len(likes)))]
    width = len(covered)
    nothing = [None] * width
    reward, terminated, truncated, done, has_final, has_final_info = (
        _column(copied[name], width) if name in copied else nothing
        for name in ("rewards", "terminated", "truncated", "done", "has_final", "has_final_info")
    )
    agents = _column(copied["agents_done"], width) if "agents_done" in copied else nothing
    infos, final_infos = (
        _infos(copied[name], width) if name in copied else nothing
        for name in ("infos", "final_infos")
    )
    finals = _without_masks(copied.get("final_observations"))
    results: list[RowResult | None] = [None] * len(likes)
    for i, row in enumerate(covered):
        flags = terminated[i], truncated[i], done[i]
        if finals is None or "has_final" in copied:
            present = finals is not None and is_set(has_final[i])
        else:  # a dense array has no way to say that a row holds nothing
            present = isinstance(finals, PerRow) or any(map(is_set, flags))
        results[row] = RowResult(
            row_of(copied.get("observations"), i, width, likes[row]),
            infos[i],
            reward[i],
            *flags,
            row_of(finals, i, width, likes[row]) if present else None,
            final_infos[i] if has_final_info[i] is None or is_set(has_final_info[i]) else {},
            agents[i],
        )
    return results


def _column(values: Any, width: int) -> Sequence[Any]:
    if isinstance(values, np.ndarray) and values.shape[:1] == (width,):
        return list(values)
    return [row_of(values, index, width, like=0) for index in range(width)]


def _without_masks(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    masks = {f"_{key}" for key in value}
    return {key: _without_masks(item) for key, item in value.items() if key not in masks}


def _infos(infos: Any, width: int) -> list[dict[str, Any]]:
    if not isinstance(infos, dict):
        return [told if isinstance(told, dict) else {} for told in _column(infos, width)]
    rows: list[dict[str, Any]] = [{} for _ in range(width)]
    for key, values in infos.items():
        if isinstance(key, str) and key.startswith("_") and key[1:] in infos:
            continue
        column = _infos(values, width) if isinstance(values, dict) else _column(values, width)
        mask = _column(infos[f"_{key}"], width) if f"_{key}" in infos else [np.True_] * width
        for told, value, present in zip(rows, column, mask, strict=True):
            if is_set(present):
                told[key] = value
    return rows
