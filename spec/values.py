"""Nested values: copying, comparing and overwriting them, and going between batch and rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from vecspec.spec.subject import PerRow

_ATOMS = (str, bytes, int, float, np.generic, type(None))


class Missing:
    """Stands where a subject gave no usable value, and equals nothing."""

    def __init__(self, why: str = "nothing") -> None:
        self.why = why

    def __repr__(self) -> str:
        return self.why


def snapshot(value: Any, within: tuple[int, ...] = ()) -> Any:
    """A deep copy in plain containers and NumPy arrays. An object array becomes a `PerRow`.

    `within` has the ids of the containers around it. An info that a sub-env reuses comes to hold
    itself when a library files it under its own `final_info`.
    """
    if isinstance(value, np.ndarray) and value.dtype != object:
        return np.array(value)
    if isinstance(value, _ATOMS):
        return value
    if id(value) in within:
        return "a container that holds itself"
    within = (*within, id(value))
    if isinstance(value, np.ndarray) and not value.ndim:
        return snapshot(value.item(), within)
    members = value if isinstance(value, np.ndarray | PerRow) else _members(value)
    if members is not None:
        return PerRow(snapshot(item, within) for item in members)
    if isinstance(value, Mapping):
        return {key: snapshot(item, within) for key, item in value.items()}
    if isinstance(value, list):
        return [snapshot(item, within) for item in value]
    if isinstance(value, tuple):
        return tuple(snapshot(item, within) for item in value)
    if hasattr(value, "detach"):
        return _from_tensor(value.detach())
    return np.array(value.__array__()) if hasattr(value, "__array__") else value


def _from_tensor(tensor: Any) -> Any:
    if tensor.is_meta:
        return Missing("a tensor on the meta device")
    widened = tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor  # NumPy has none
    return np.array(widened.cpu().numpy())


def _members(value: Any) -> Any:
    """The TensorDicts in a lazy stack. Read as a mapping, it would stack or drop their entries."""
    return getattr(value, "__dict__", {}).get("tensordicts")


def leaves(value: Any, within: tuple[int, ...] = ()) -> Iterator[Any]:
    """Everything in `value` that is not a container."""
    if id(value) in within:
        return
    within = (*within, id(value))
    if (members := _members(value)) is not None:
        value = members
    elif isinstance(value, Mapping):
        value = list(value.values())
    elif isinstance(value, np.ndarray) and value.dtype == object:
        value = list(value.flat)
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item, within)
    else:
        yield value


def map_arrays(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_arrays(item, change) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map_arrays(item, change) for item in value)
    return change(value) if isinstance(value, np.ndarray) else value


def show(value: Any, limit: int = 100) -> str:
    """A value in one short line."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        text = "{" + ", ".join(f"{key!r}: {show(item)}" for key, item in value.items()) + "}"
    elif isinstance(value, list | tuple):
        text = "[" + ", ".join(show(item) for item in value[:30]) + "]"
    else:
        text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def difference(expected: Any, seen: Any, path: str = "", tolerance: float = 0.0) -> str | None:
    """Say where two snapshots first differ in structure, shape or value. Dtypes may differ.

    Floats count as equal within `tolerance`, both absolute and relative.
    """
    if _identical(expected, seen):
        return None
    at = f"at {path}, " if path else ""
    if isinstance(expected, dict) and isinstance(seen, dict):
        if expected.keys() != seen.keys():
            return f"{at}expected the keys {show(list(expected))}, saw {show(list(seen))}"
        pairs = [(f"{path}[{key!r}]", item, seen[key]) for key, item in expected.items()]
    elif isinstance(expected, list | tuple) and is_sequence(seen):
        if len(expected) != len(seen):
            return f"{at}expected {len(expected)} entries, saw {len(seen)}"
        pairs = [(f"{path}[{i}]", item, seen[i]) for i, item in enumerate(expected)]
    else:
        problem = _leaf_difference(expected, seen, tolerance)
        return problem and at + problem
    for inner, left, right in pairs:
        if problem := difference(left, right, inner, tolerance):
            return problem
    return None


def _identical(expected: Any, seen: Any) -> bool:
    """A shortcut for the equal numbers and arrays that nearly every comparison meets."""
    if type(expected) is np.ndarray:
        alike = type(seen) is np.ndarray and expected.dtype == seen.dtype
        return alike and expected.shape == seen.shape and expected.tobytes() == seen.tobytes()
    if type(expected) in (bool, int, float) and isinstance(seen, np.bool_ | np.number):
        return bool(expected == seen.item())
    return False


def is_set(flag: Any) -> bool:
    """Whether a row's flag is set, in whatever shape it comes."""
    if flag is None or isinstance(flag, bool | np.bool_):  # NumPy takes far longer to say so
        return bool(flag)
    if isinstance(flag, dict):  # one for each agent
        return any(map(is_set, flag.values()))
    return not isinstance(flag, Missing) and bool(np.any(flag))


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _leaf_difference(expected: Any, seen: Any, tolerance: float) -> str | None:
    if expected is seen and not isinstance(seen, Missing):
        return None
    left, right = _numbers(expected), _numbers(seen)
    if left is None or right is None:
        if isinstance(expected, str | bytes) and isinstance(seen, str | bytes):
            equal = expected == seen
        elif isinstance(expected, np.ndarray) and isinstance(seen, np.ndarray):
            equal = np.array_equal(expected, seen)
        else:
            # Objects of a class that the kit does not know cannot be told apart.
            equal = type(expected) is type(seen) and not isinstance(seen, Missing)
    elif left.shape != right.shape:
        return f"expected shape {left.shape}, saw shape {right.shape}"
    elif left.dtype == right.dtype and left.tobytes() == right.tobytes():
        return None
    elif tolerance and "f" in (left.dtype.kind, right.dtype.kind):
        equal = np.allclose(right, left, rtol=tolerance, atol=tolerance, equal_nan=True)
    else:
        # Python compares a large integer with a float exactly, where NumPy would round it.
        pairs = zip(left.ravel().tolist(), right.ravel().tolist(), strict=True)
        equal = all(a == b or (a != a and b != b) for a, b in pairs)
    if equal:
        return None
    if left is not None and right is not None and left.size > 8:
        index = tuple(int(i) for i in np.unravel_index(np.argmax(left != right), left.shape))
        return f"expected {show(left[index])} at index {list(index)}, saw {show(right[index])}"
    return f"expected {show(expected)}, saw {show(seen)}"


def _numbers(value: Any) -> np.ndarray[Any, Any] | None:
    if not isinstance(value, np.ndarray | np.generic | int | float | list | tuple):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biufc" else None


def overwrite(value: Any) -> None:
    """Change, in place, every writable array and every dict in `value`."""
    for leaf in leaves(value):
        if isinstance(leaf, np.ndarray):
            if leaf.flags.writeable and leaf.dtype.kind in "biuf":
                leaf[...] = ~leaf if leaf.dtype == bool else np.where(leaf == 99, 98, 99)
        elif hasattr(leaf, "stride") and _is_writable(leaf):  # NonTensorData has `detach` too
            leaf.detach().copy_(leaf == 0)
    for mapping in _dicts(value):
        mapping.clear()


def _is_writable(tensor: Any) -> bool:
    expanded = any(
        n > 1 and not step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return not (expanded or tensor.is_inference())


def _dicts(value: Any, within: tuple[int, ...] = ()) -> list[MutableMapping[Any, Any]]:
    if not isinstance(value, dict | list | tuple) or id(value) in within:
        return []
    items = value.values() if isinstance(value, dict) else value
    inner = [found for item in items for found in _dicts(item, (*within, id(value)))]
    return [*inner, value] if isinstance(value, dict) else inner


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
