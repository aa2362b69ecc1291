"""Values and spaces as Python source, and long lines of it broken to a readable width."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from vecspec.spec.probes.layouts import Layout

WIDTH = 100
_MOST_NUMBERS = 600
_TOKENS = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|#.*|[][(){},]""")


class TooLong(Exception):
    """Nobody would read it written out."""


def literal(value: Any) -> str:
    """Source that gives an equal value, of the same types, key order and memory layout."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return _tuple([literal(item) for item in value])
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, np.generic):
        return f"np.{'bool_' if value.dtype == bool else dtype_name(value)[3:]}({_numbers(value)})"
    if hasattr(value, "__array__"):
        return f"ArrayLike({_array(np.asarray(value))})"
    if isinstance(value, float) and not math.isfinite(value):
        return _numbers(np.float64(value))
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in text else text


def dtype_name(holder: Any) -> str:
    dtype = np.dtype(holder.dtype)
    return {"?": "bool", "g": "np.longdouble"}.get(dtype.char, f"np.{dtype.name}")


def _tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _array(array: Any) -> str:
    if array.dtype != bool and not array.any():
        code = f"np.zeros({array.shape}, {dtype_name(array)})"
    elif array.size > _MOST_NUMBERS:
        raise TooLong
    else:
        usual = array.dtype in (bool, np.float64)
        code = f"np.array({_numbers(array)}{'' if usual else ', ' + dtype_name(array)})"
    if array.flags.c_contiguous:
        return code
    return f"np.asfortranarray({code})" if array.ndim > 1 else f"np.repeat({code}, 2)[::2]"


def _numbers(array: Any) -> str:
    if array.ndim:
        return f"[{', '.join(map(_numbers, array))}]"
    text = str(array[()])  # the fewest digits that give this number in its own dtype
    if text.endswith(("inf", "nan")):
        return f"{text[:-3]}np.{text[-3:]}"
    return f'"{text}"' if array.dtype.char == "g" else text


def nested(layout: Layout, leaf: Callable[[str], str]) -> str:
    """A value of the layout, from the source of each leaf."""
    if isinstance(layout, str):
        return leaf(layout)
    if isinstance(layout, dict):
        return "{" + ", ".join(f"{literal(k)}: {nested(v, leaf)}" for k, v in layout.items()) + "}"
    return _tuple([nested(part, leaf) for part in layout])


def space_code(space: Any) -> str:
    if isinstance(space, spaces.Dict):
        pairs = [(literal(key), space_code(part)) for key, part in space.spaces.items()]
        if list(space.spaces) == sorted(space.spaces):
            return "spaces.Dict({" + ", ".join(f"{key}: {part}" for key, part in pairs) + "})"
        return f"spaces.Dict([{', '.join(_tuple(list(pair)) for pair in pairs)}])"  # or it sorts
    if isinstance(space, spaces.Tuple):
        return f"spaces.Tuple([{', '.join(map(space_code, space.spaces))}])"
    if isinstance(space, spaces.Box):
        bounds = (_bound(space, side) for side in (space.low, space.high))
        return f"spaces.Box({', '.join(bounds)}, {space.shape}, {dtype_name(space)})"
    if isinstance(space, spaces.Text):
        return f"spaces.Text({space.max_length}, charset={literal(space.characters)})"
    if isinstance(space, spaces.MultiBinary):
        return f"spaces.MultiBinary({space.n})"
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    start = f", start={space.start.tolist()}" * bool(np.any(space.start))
    return f"spaces.{type(space).__name__}({counts.tolist()}{start})"


def _bound(space: Any, side: Any) -> str:
    """A probe's Box has the same bound throughout."""
    if space.dtype.kind == "b" or (space.dtype.kind in "iu" and space.dtype.itemsize == 8):
        # Gymnasium takes such bounds only as arrays.
        return f"np.full({space.shape}, {side.flat[0]}, {dtype_name(space)})"
    number = float(side.flat[0]) if side.size else 0.0
    return str(int(number)) if number.is_integer() else literal(number)


def wrapped(line: str) -> Iterator[str]:
    """Break a line of code inside its widest pair of brackets."""
    pairs: list[list[int]] = []  # where each opens, has a comma, and closes
    depth = 0
    for token in _TOKENS.finditer(line):
        depth += token[0] in "([{"
        if depth == 1 and token[0] in "([{":
            pairs.append([])
        if depth == 1 and token[0] in "([{,}])" and len(token[0]) == 1:
            pairs[-1].append(token.end())
        depth -= token[0] in ")]}"
    cuts = max(pairs, key=lambda cuts: cuts[-1] - cuts[0], default=[0])
    if len(line) <= WIDTH or cuts[-1] - cuts[0] < WIDTH // 8:
        yield line
        return
    cuts[-1] -= 1
    items = [line[start:end].strip() for start, end in pairwise(cuts)]
    margin = line[: -len(line.lstrip())]
    inner = margin + "    "
    yield line[: cuts[0]]
    if len(inner + " ".join(items)) <= WIDTH or max(map(len, items)) < WIDTH // 3:
        glued = " ".join(item.replace(" ", "\0") for item in items)
        filled = textwrap.wrap(glued, WIDTH - len(inner), break_on_hyphens=False)
        yield from (inner + part.replace("\0", " ") for part in filled)
    else:
        yield from (part for item in items if item for part in wrapped(inner + item))
    yield margin + line[cuts[-1] :]
