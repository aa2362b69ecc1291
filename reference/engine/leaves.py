"""Takes a Gymnasium space apart into leaves, and checks a value against its leaf."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

Path = tuple[Any, ...]
ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# The types of reward that need no check.
PLAIN_REWARDS = frozenset([float, int, np.float64, np.float32, np.int64])


@dataclass(frozen=True)
class ArrayLeaf:
    """A leaf of fixed shape and dtype, which crosses in the buffers."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    # A Discrete value is a scalar, while a Box without dimensions holds an array.
    scalar: bool = False


@dataclass(frozen=True)
class ObjectLeaf:
    """A leaf of no fixed size (Text, Sequence, Graph, OneOf, a custom space), which is pickled."""

    path: Path


@dataclass(frozen=True)
class Branch:
    """A Dict or Tuple space. Two Dicts that differ only in key order are equal."""

    path: Path
    is_tuple: bool
    children: dict[Any, Node] = field(hash=False)


Leaf = ArrayLeaf | ObjectLeaf
Node = Leaf | Branch


def parse(space: Space[Any], path: Path = ()) -> Node:
    """Reduce a space to its structure, shapes and dtypes."""
    if isinstance(space, spaces.Dict):
        children = {key: parse(child, (*path, key)) for key, child in space.spaces.items()}
        return Branch(path, False, children)
    if isinstance(space, spaces.Tuple):
        items = {index: parse(child, (*path, index)) for index, child in enumerate(space.spaces)}
        return Branch(path, True, items)
    if isinstance(space, ARRAY_SPACES):
        shape = tuple(int(size) for size in space.shape or ())
        return ArrayLeaf(path, shape, np.dtype(space.dtype), isinstance(space, spaces.Discrete))
    return ObjectLeaf(path)


def leaves(node: Node) -> Iterator[Leaf]:
    if isinstance(node, Branch):
        for child in node.children.values():
            yield from leaves(child)
    else:
        yield node


def name_leaf(root: str, path: Path) -> str:
    """Spell a leaf as Python would index it: observation['arm'][0]."""
    return root + "".join(f"[{key!r}]" for key in path)


def check_branch(value: Any, branch: Branch, root: str) -> None:
    """Raise unless `value` has exactly the branch's keys or length."""
    name, expected = name_leaf(root, branch.path), list(branch.children)
    if branch.is_tuple:
        sized = isinstance(value, tuple | list) or np.ndim(value) > 0
        if not sized or len(value) != len(expected):
            seen = f"has {len(value)} items" if sized else f"is a {type(value).__name__}"
            raise ValueError(f"{name} {seen}, but its space is a Tuple of {len(expected)}")
    elif not hasattr(value, "keys"):
        raise ValueError(f"{name} is a {type(value).__name__}, but its space has keys {expected}")
    elif set(value.keys()) != set(expected):
        raise ValueError(f"{name} has keys {list(value.keys())}, but its space has {expected}")


def as_numbers(value: Any, shape: tuple[int, ...], name: str) -> NDArray[Any]:
    """Convert `value` to an array of real numbers that has exactly `shape`."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} is not an array of shape {shape}: {error}") from error
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but shape {shape} is expected")
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must hold real numbers, but has dtype {array.dtype}: {value!r:.80}"
        )
    return array


def cast_exactly(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """Cast `array`, or return None if that would change a value."""
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        # Each comparison alone misses something: rounding of large integers, or a change of sign.
        same = (cast == array) & (cast.astype(array.dtype) == array)
    return cast if (same | (array != array) & (cast != cast)).all() else None


def conform(value: Any, leaf: ArrayLeaf, root: str) -> NDArray[Any]:
    """Convert what a row returned to its leaf's dtype, or say why that would be wrong."""
    name = name_leaf(root, leaf.path)
    array = as_numbers(value, leaf.shape, name)
    if array.dtype == leaf.dtype or not array.size:
        return array
    mismatch = f"{name} has dtype {array.dtype}, but its space has {leaf.dtype}"
    if array.dtype.kind == "f" and leaf.dtype.kind != "f":
        raise TypeError(f"{mismatch}. Return integers, or declare a float space")
    if array.dtype.kind == leaf.dtype.kind == "f":
        return _round(array, leaf.dtype, mismatch if hasattr(value, "dtype") else None, name)
    exact = cast_exactly(array, leaf.dtype)
    if exact is None:
        raise ValueError(f"{mismatch}, which cannot hold its values: {value!r:.80}")
    return exact


def _round(
    array: NDArray[Any], dtype: np.dtype[Any], mismatch: str | None, name: str
) -> NDArray[Any]:
    """Many envs return float64 for a float32 space, so that is a warning and not an error."""
    try:
        with np.errstate(over="raise", under="ignore"):
            rounded = array.astype(dtype)
    except FloatingPointError:
        raise ValueError(f"{name} holds a value too large for its space's {dtype}") from None
    if mismatch and dtype.itemsize < array.dtype.itemsize:
        warnings.warn(f"{mismatch}, and is rounded to that", stacklevel=1)
    return rounded
