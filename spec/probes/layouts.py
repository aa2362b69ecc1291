"""Layouts: spaces as plain data, and the values that probes put in them.

A layout is a leaf's name, a dict of layouts (a Dict space) or a list of them (a Tuple space).
Saved programs hold these names, so a name keeps its meaning.
"""

from __future__ import annotations

import hashlib
import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

Layout: TypeAlias = "str | dict[str, Layout] | list[Layout]"
_SCREEN = (210, 160, 3)


class Kind(StrEnum):
    """A kind of space that a library may refuse as a whole, the least ordinary first."""

    TEXT = "text"
    EMPTY = "empty"
    SCALAR = "scalar"
    DISCRETE = "discrete"
    NESTED = "nested"
    TUPLE = "tuple"
    DICT = "dict"
    BOX = "box"


@dataclass(frozen=True)
class Leaf:
    kind: Kind
    space: Callable[[], spaces.Space[Any]]
    draw: Callable[[int], Any]
    """A value of the space, as a pure function of a 64-bit key."""


@lru_cache(4096)  # the model draws each value that a probe does
def _numbers(key: int, count: int) -> tuple[int, ...]:
    """Well-mixed 64-bit numbers; far cheaper than starting a generator for each value."""
    data = hashlib.shake_128(key.to_bytes(8)).digest(8 * count)
    return struct.unpack(f"<{count}Q", data)


def _bounded(low: float, high: float, shape: tuple[int, ...], dtype: Any, kind: Kind) -> Leaf:
    count, unit = math.prod(shape), (high - low) / 2**20

    def draw(key: int) -> Any:
        values = [low + (number >> 44) * unit for number in _numbers(key, count)]
        return np.array(values, dtype).reshape(shape)

    return Leaf(kind, lambda: spaces.Box(low, high, shape, dtype), draw)


def _at_limits(name: str) -> Leaf:
    """A Box of one dtype whose values reach its limits and use its whole precision."""
    dtype = np.dtype(name)
    low: Any
    high: Any
    if dtype.kind == "f":
        low, high = -np.inf, np.inf
        limits = np.finfo(dtype)
        edges = [limits.min, limits.max, limits.tiny, low, high]
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        edges = [low, high, high - 1]

    def draw(key: int) -> Any:
        choice, *numbers = (number >> 8 for number in _numbers(key, 3))
        if dtype.kind == "f":
            inner = [dtype.type(number % 2000 - 1000) / dtype.type(7) for number in numbers]
        else:
            inner = [low + number * 257 % (high - low + 1) for number in numbers]
        return np.array([edges[choice % len(edges)], *inner], dtype)

    def space() -> spaces.Space[Any]:
        return spaces.Box(np.full(3, low, dtype), np.full(3, high, dtype), (3,), dtype.type)

    return Leaf(Kind.BOX, space, draw)


def _saturated(key: int) -> Any:
    """As a bang-bang policy acts: on the bounds, or at rest."""
    return np.array([(number >> 32) % 3 - 1 for number in _numbers(key, 8)], np.float32)


def _screen(key: int) -> Any:
    """An Atari frame, which is more than a pipe holds."""
    pixels = hashlib.shake_128(key.to_bytes(8)).digest(math.prod(_SCREEN))
    return np.frombuffer(pixels, np.uint8).reshape(_SCREEN).copy()


def _discrete(count: int, start: int) -> Leaf:
    return Leaf(
        Kind.DISCRETE,
        lambda: spaces.Discrete(count, start=start),
        lambda key: np.int64(start + (_numbers(key, 1)[0] >> 32) % count),
    )


def _choices(space: Callable[[], spaces.Space[Any]], counts: Any, start: Any, dtype: Any) -> Leaf:
    counts = np.array(counts)

    def draw(key: int) -> Any:
        numbers = np.array([number >> 32 for number in _numbers(key, counts.size)])
        return (numbers.reshape(counts.shape) % counts + start).astype(dtype)

    return Leaf(Kind.DISCRETE, space, draw)


def _multi_discrete(counts: Any, start: Any) -> Leaf:
    return _choices(lambda: spaces.MultiDiscrete(counts, start=start), counts, start, np.int64)


def _word(key: int) -> str:
    length, *numbers = (number >> 32 for number in _numbers(key, 9))
    return "".join("abcdefgh"[number % 8] for number in numbers[: 1 + length % 8])


DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "longdouble"),
)

LEAVES: dict[str, Leaf] = {
    # In an observation, a probe fills "stamp" with where the value came from.
    "stamp": _bounded(-65536, 65536, (6,), np.float32, Kind.BOX),
    "control": _bounded(-1, 1, (2,), np.float32, Kind.BOX),
    "wide-control": _bounded(-8, 8, (2,), np.float32, Kind.BOX),
    "long-control": _bounded(-1, 1, (5,), np.float32, Kind.BOX),
    "fine-control": _bounded(-1 / 3, 1 / 3, (2,), np.float64, Kind.BOX),
    "tight": _bounded(0.25, 0.5, (2,), np.float32, Kind.BOX),
    "positive": Leaf(
        Kind.BOX,
        lambda: spaces.Box(0, 65536, (6,), np.float32),
        _bounded(1024, 2048, (6,), np.float32, Kind.BOX).draw,
    ),
    "single": _bounded(-4, 4, (1,), np.float32, Kind.BOX),
    "matrix": _bounded(-4, 4, (2, 3), np.float32, Kind.BOX),
    "column": _bounded(-4, 4, (3, 1), np.float32, Kind.BOX),
    "image": _bounded(0, 255, (4, 5, 3), np.uint8, Kind.BOX),
    "screen": Leaf(Kind.BOX, lambda: spaces.Box(0, 255, _SCREEN, np.uint8), _screen),
    "saturated": Leaf(Kind.BOX, lambda: spaces.Box(-1, 1, (8,), np.float32), _saturated),
    "faint": _bounded(1, 1 + 2**-18, (4,), np.float32, Kind.BOX),  # all within `allclose`
    "scalar": _bounded(-4, 4, (), np.float32, Kind.SCALAR),
    "empty": _bounded(-1, 1, (0,), np.float32, Kind.EMPTY),
    "discrete": _discrete(7, 0),
    "discrete-start": _discrete(5, -2),
    "discrete-large": _discrete(2**40, 0),
    "multi-discrete": _multi_discrete([3, 4, 500], [0, 0, 0]),
    "multi-discrete-start": _multi_discrete([[3, 4], [5, 6]], [[-1, 0], [2, 10]]),
    "multi-binary": _choices(lambda: spaces.MultiBinary(5), [2] * 5, 0, np.int8),
    "text": Leaf(Kind.TEXT, lambda: spaces.Text(8, charset="abcdefgh"), _word),
    **{name: _at_limits(name) for name in DTYPES},
}


def parts(layout: Layout) -> list[Layout]:
    """The layouts directly inside a container."""
    if isinstance(layout, str):
        return []
    return list(layout.values()) if isinstance(layout, dict) else layout


def leaf_names(layout: Layout) -> Iterator[str]:
    if isinstance(layout, str):
        yield layout
    for part in parts(layout):
        yield from leaf_names(part)


def kinds(layout: Layout, plain: Layout = "") -> set[Kind]:
    """The kinds of space in a layout, leaving out the leaf `plain`."""
    found = {LEAVES[name].kind for name in leaf_names(layout) if name != plain}
    if not isinstance(layout, str):
        found.add(Kind.DICT if isinstance(layout, dict) else Kind.TUPLE)
        for part in parts(layout):
            if not isinstance(part, str):
                found |= {Kind.NESTED, *kinds(part, plain)}
    return found


def simpler(layout: Layout, plain: str) -> Iterator[Layout]:
    """Layouts one step closer to the leaf `plain`."""
    if isinstance(layout, str):
        if layout != plain:
            yield plain
        return
    yield from parts(layout)
    keys: list[Any] = list(layout) if isinstance(layout, dict) else list(range(len(layout)))
    for key in keys:
        shorter: Any = layout.copy()
        del shorter[key]
        if shorter:
            yield shorter
        for part in simpler(layout[key], plain):
            changed: Any = layout.copy()
            changed[key] = part
            yield changed


def space_of(layout: Layout) -> spaces.Space[Any]:
    if isinstance(layout, str):
        return LEAVES[layout].space()
    if isinstance(layout, dict):
        # Given pairs, Dict keeps their order; given a dict, it would sort the keys.
        return spaces.Dict([(key, space_of(part)) for key, part in layout.items()])
    return spaces.Tuple([space_of(part) for part in layout])


def fill(layout: Layout, key: int, stamp: Any = None) -> Any:
    """A value of the layout's space. No two leaves get the same numbers."""
    if isinstance(layout, str):
        return stamp.copy() if layout == "stamp" and stamp is not None else LEAVES[layout].draw(key)
    keys = _numbers(key, len(layout))
    values = [fill(part, inner, stamp) for part, inner in zip(parts(layout), keys, strict=True)]
    return dict(zip(layout, values, strict=True)) if isinstance(layout, dict) else tuple(values)


def paired(layout: Layout, value: Any, path: str = "") -> Iterator[tuple[str, str, Any]]:
    """The path, the name and the value of each leaf. Raises if the structures differ."""
    if isinstance(layout, str):
        yield path, layout, value
        return
    if len(value) != len(layout):
        raise ValueError(f"{len(value)} entries in place of {len(layout)}")
    keys: list[Any] = list(layout) if isinstance(layout, dict) else list(range(len(layout)))
    for key in keys:
        yield from paired(layout[key], value[key], f"{path}[{key!r}]")


def check_layout(layout: Any) -> None:
    """Raise unless `layout`, read from a file, is a layout."""
    if not isinstance(layout, str | dict | list) or not layout:
        raise ValueError(f"{layout!r} is not a layout")
    if isinstance(layout, str) and layout not in LEAVES:
        raise ValueError(f"unknown leaf {layout!r}")
    for part in parts(layout):
        check_layout(part)
