"""Turns the rows' info dicts into Gymnasium's arrays and presence masks, losing no value.

Each runner packs its rows' infos in a form that pickles cheaply. The caller merges them.
"""

from __future__ import annotations

import copy
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vecspec.reference.engine.leaves import cast_exactly

# For each key: the rows that have it, a tag, and the values. The tag is _NESTED for columns,
# _LISTED for a list, or else the dtype code of numbers packed as bytes.
Columns = dict[Any, tuple[list[int], str, Any]]
_NESTED, _LISTED = "nested", "listed"
# Rows that all have the same real numbers, as MuJoCo's and Atari's do: the rows, the keys, a
# dtype code for each key, and a record for each row.
Table = tuple[list[int], tuple[str, ...], str, bytes]
Packed = Columns | Table
_NUMBER_CODES: dict[type, str] = {
    **{np.dtype(code).type: code for code in "?bhilqBHILQefdFD"},
    **{kind: np.dtype(kind).char for kind in (bool, int, float)},
}
_RECORD_CODES = {kind: code for kind, code in _NUMBER_CODES.items() if code not in "FD"}
IMMUTABLE = frozenset([*_NUMBER_CODES, str, bytes, type(None)])


def snapshot(value: Any) -> Any:
    """Copy `value`, so that its owner can go on changing it."""
    kind = type(value)
    if kind in IMMUTABLE:
        return value
    if kind is dict:
        if IMMUTABLE.issuperset(map(type, value.values())):
            return value.copy()
        return {key: snapshot(item) for key, item in value.items()}
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    try:
        return copy.deepcopy(value)
    except Exception:
        # A handle such as a lock or an open file has no copy, and is meant to be shared.
        return value


def pack(by_row: dict[int, dict[Any, Any]]) -> Packed:
    """Pack the infos of some rows. There is at least one, and none is empty."""
    rows, infos = list(by_row), list(by_row.values())
    keys, values = tuple(infos[0]), [*chain.from_iterable(map(dict.values, infos))]
    kinds = tuple(map(type, values))
    codes = table_codes(keys, kinds[: len(keys)])
    if (
        codes
        and kinds == kinds[: len(keys)] * len(rows)
        and tuple(chain.from_iterable(infos)) == keys * len(rows)
    ):
        try:
            return rows, keys, codes, _packer(codes, len(rows))(*values)
        except struct.error:  # an int of more than 64 bits
            pass
    return _pack_columns(rows, infos)


@lru_cache(maxsize=64)
def table_codes(keys: tuple[Any, ...], kinds: tuple[type, ...]) -> str | None:
    """The dtype codes of a table with such keys and values, if they can make one."""
    plain_keys = all(type(key) is str and not key.startswith("_") for key in keys)
    if plain_keys and _RECORD_CODES.keys() >= set(kinds):
        return "".join([_RECORD_CODES[kind] for kind in kinds])
    return None


@lru_cache(maxsize=64)
def _packer(codes: str, count: int) -> Callable[..., bytes]:
    # Unpadded, struct takes a C long to have four bytes.
    if np.dtype("l").itemsize == 8:
        codes = codes.replace("l", "q").replace("L", "Q")
    return struct.Struct("=" + codes * count).pack


def _pack_columns(rows: list[int], infos: Sequence[dict[Any, Any]]) -> Columns:
    keys = tuple(infos[0]) if infos else ()
    if all(tuple(info) == keys for info in infos):  # alike keys are turned in one go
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
        return _NESTED, _pack_columns(rows, [dict(value) for value in values])
    return _LISTED, values


def moved(part: Packed, position: int) -> Packed:
    """The infos of a single row, as those of the row at `position`."""
    if isinstance(part, tuple):
        return [position], *part[1:]
    return {
        key: ([position], tag, moved(values, position) if tag == _NESTED else values)
        for key, (_, tag, values) in part.items()
    }


def merge(parts: Sequence[Packed], num_rows: int) -> dict[Any, Any]:
    """Join the infos of consecutive slices. `_key` marks the rows that have `key`."""
    tables = [part for part in parts if isinstance(part, tuple)]
    if sum([len(table[0]) for table in tables if table[1:3] == tables[0][1:3]]) != num_rows:
        return _merge_columns([_as_columns(part) for part in parts], num_rows)
    record, names = _record(*tables[0][1:3])
    records = np.frombuffer(b"".join([table[3] for table in tables]), record)
    merged, present = {}, _all_true(num_rows)
    for key, mask_key, field in names:
        merged[key], merged[mask_key] = records[field].copy(), present.copy()
    return merged


@lru_cache(maxsize=64)
def _record(keys: tuple[str, ...], codes: str) -> tuple[np.dtype[Any], list[tuple[str, str, str]]]:
    """The dtype of a table's records, and each key with the key of its mask and its field."""
    names = [(key, f"_{key}", f"f{index}") for index, key in enumerate(keys)]
    return np.dtype([(name[2], code) for name, code in zip(names, codes, strict=True)]), names


@lru_cache(maxsize=64)
def table_columns(keys: tuple[str, ...], codes: str, num_rows: int) -> list[tuple[Any, ...]]:
    """For the compiled `merge`: each key, that of its mask, and what makes the array of each."""
    return [
        (key, mask_key, partial(np.empty, num_rows, np.dtype(code)), _all_true(num_rows).copy)
        for (key, mask_key, _), code in zip(_record(keys, codes)[1], codes, strict=True)
    ]


def _as_columns(part: Packed) -> Columns:
    if isinstance(part, dict):
        return part
    rows, keys, codes, packed = part
    record, names = _record(keys, codes)
    records = np.frombuffer(packed, record)
    return {
        key: (rows, code, records[field].tobytes())
        for (key, _, field), code in zip(names, codes, strict=True)
    }


def _merge_columns(parts: Sequence[Columns], num_rows: int) -> dict[Any, Any]:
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
            merged[key] = _merge_columns([column[2] for column in columns], num_rows)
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
