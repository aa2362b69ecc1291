"""Turns the rows' info dicts into Gymnasium's arrays and presence masks, losing no value.

Each runner packs its rows' infos into columns, which pickle cheaply. The caller merges them.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vecspec.reference.engine.leaves import cast_exactly

# For each key: the rows that have it, a tag, and the values. The tag is _NESTED for columns,
# _LISTED for a list, or else the dtype code of numbers packed as bytes.
Columns = dict[Any, tuple[list[int], str, Any]]
_NESTED, _LISTED = "nested", "listed"
_NUMBER_CODES: dict[type, str] = {
    **{np.dtype(code).type: code for code in "?bhilqBHILQefdFD"},
    **{kind: np.dtype(kind).char for kind in (bool, int, float)},
}
_IMMUTABLE = frozenset([*_NUMBER_CODES, str, bytes, type(None)])


def snapshot(value: Any) -> Any:
    """Copy `value`, so that its owner can go on changing it."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        if _IMMUTABLE.issuperset(map(type, value.values())):
            return value.copy()
        return {key: snapshot(item) for key, item in value.items()}
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    try:
        return copy.deepcopy(value)
    except Exception:
        # A handle such as a lock or an open file has no copy, and is meant to be shared.
        return value


def pack(rows: list[int], infos: Sequence[dict[Any, Any]]) -> Columns:
    """Arrange the infos of `rows` by key."""
    keys = tuple(infos[0]) if infos else ()
    if all(tuple(info) == keys for info in infos):  # the usual case, turned in one go
        by_key = zip(keys, zip(*map(dict.values, infos), strict=True), strict=True)
        return {key: (rows, *_pack_values(rows, values)) for key, values in by_key}
    columns: Columns = {}
    for key in dict.fromkeys([key for info in infos for key in info]):
        having = [row for row, info in zip(rows, infos, strict=True) if key in info]
        values = [info[key] for info in infos if key in info]
        columns[key] = (having, *_pack_values(having, values))
    return columns


def _pack_values(rows: list[int], values: Sequence[Any]) -> tuple[str, Any]:
    kinds = set(map(type, values))
    code = _NUMBER_CODES.get(type(values[0]))
    if code and len(kinds) == 1:
        try:
            return code, np.array(values, code).tobytes()
        except OverflowError:
            return _LISTED, values
    if all(issubclass(kind, dict) for kind in kinds):
        return _NESTED, pack(rows, [dict(value) for value in values])
    return _LISTED, values


def merge(parts: Sequence[Columns], num_rows: int) -> dict[Any, Any]:
    """Join the columns of consecutive slices. `_key` marks the rows that have `key`."""
    by_key: dict[Any, list[tuple[list[int], str, Any]]] = {}
    for part in parts:
        for key, column in part.items():
            by_key.setdefault(key, []).append(column)
    merged: dict[Any, Any] = {}
    for key, columns in by_key.items():
        rows, tag, _ = columns[0]
        for other_rows, other_tag, _ in columns[1:]:
            rows, tag = rows + other_rows, tag if tag == other_tag else _LISTED
        if tag == _NESTED:
            merged[key] = merge([column[2] for column in columns], num_rows)
        elif tag == _LISTED:
            values = [value for column in columns for value in _unpack(*column)]
            merged[key] = _spread(_stack(values), rows, num_rows)
        else:
            packed = bytearray().join([column[2] for column in columns])
            merged[key] = _spread(np.frombuffer(packed, tag), rows, num_rows)
        if len(rows) == num_rows:
            mask = _all_true(num_rows).copy()
        else:
            mask = np.zeros(num_rows, bool)
            mask[rows] = True
        merged.setdefault(f"_{key}", mask)
    return merged


@lru_cache(maxsize=16)
def _all_true(num_rows: int) -> NDArray[np.bool_]:
    return np.ones(num_rows, bool)


def _unpack(rows: list[int], tag: str, values: Any) -> list[Any]:
    if tag == _LISTED:
        return list(values)
    if tag != _NESTED:
        return list(np.frombuffer(values, tag))
    infos: dict[int, dict[Any, Any]] = {row: {} for row in rows}
    for key, column in values.items():
        for row, value in zip(column[0], _unpack(*column), strict=True):
            infos[row][key] = value
    return list(infos.values())


def _stack(values: list[Any]) -> NDArray[Any]:
    """Stack numbers or arrays where one dtype holds them all exactly, else keep the objects."""
    if all(type(value) in _NUMBER_CODES or type(value) is np.ndarray for value in values):
        arrays = [np.asarray(value) for value in values]
        dtypes = {array.dtype for array in arrays}
        if len({array.shape for array in arrays}) == 1:
            if len(dtypes) == 1:
                return np.stack(arrays)
            if all(dtype.kind in "biuf" for dtype in dtypes):
                common = np.result_type(*dtypes)
                if all(cast_exactly(array, common) is not None for array in arrays):
                    return np.stack(arrays)
    objects = np.empty(len(values), object)
    for index, value in enumerate(values):
        objects[index] = value
    return objects


def _spread(values: NDArray[Any], rows: list[int], num_rows: int) -> NDArray[Any]:
    if len(rows) == num_rows:
        return values
    shape = (num_rows, *values.shape[1:])
    spread = np.empty(shape, object) if values.dtype == object else np.zeros(shape, values.dtype)
    spread[rows] = values
    return spread
