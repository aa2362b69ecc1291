"""Tells a Gymnasium env's state from what it was built with. Workers import this too.

An env keeps both in its attributes. So each is noted as the constructor left it, and a checkpoint
holds those notes beside the values.
"""

import inspect
import operator
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import cache, partial
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import gymnasium
import numpy as np

_SCALARS = (bool, int, float, str, bytes, type(None), np.generic, Enum, PurePath, gymnasium.Space)
_CODE = (FunctionType, MethodType, partial)
# Every row is noted at start-up, and more than this is data and not a setting.
_MOST_ITEMS = 256


class Built(NamedTuple):
    value: Any
    text: str | None
    """The value as it was then, or None if it is not plain data."""


def spelled(value: Any) -> str | None:
    """Plain data as text that is the same in every process, or None for anything else."""
    if isinstance(value, _SCALARS):
        return repr(value)
    room = _MOST_ITEMS

    def plain(item: Any) -> Any:
        nonlocal room
        room -= item.size if type(item) is np.ndarray else 1
        if room < 0:
            raise TypeError
        if isinstance(item, _SCALARS):
            return item
        if isinstance(item, _CODE):
            return "<function>"
        if type(item) is np.ndarray and not item.dtype.hasobject:
            return item.tolist()
        if isinstance(item, list | tuple):
            return [plain(part) for part in item]
        if isinstance(item, Namespace | SimpleNamespace) or is_dataclass(item):
            item = vars(item)
        if not isinstance(item, Mapping):
            raise TypeError
        return {plain(key): plain(part) for key, part in item.items()}

    with suppress(Exception):  # a mapping of settings may compute its values, and fail
        return repr(plain(value))
    return None


def is_argument(layer: object, name: str) -> bool:
    """Whether an attribute is named after an argument of the layer's constructor."""
    kind: type = type(layer)
    return name.lstrip("_") in _arguments(kind)


@cache
def _arguments(kind: type) -> frozenset[str]:
    constructors = (vars(base).get("__init__") for base in kind.__mro__)
    return frozenset(
        name
        for constructor in constructors
        if isinstance(constructor, FunctionType)
        for name in inspect.signature(constructor).parameters
    )


class Graft:
    """Puts a row's own functions and objects in the place of a checkpoint's copies of them.

    A copy is cut off from whatever else holds the original, such as the caller's curriculum.
    """

    def __init__(self, copies: list[dict[str, Any]], layers: list[Any]) -> None:
        self._layers = set(map(id, layers))
        self._nodes = {id(node): node for node in self._walk(copies)}
        self._originals: dict[int, Any] = {}
        self._refills: list[tuple[Any, Any]] = []

    def keep_code(self, copy: Any, original: Any) -> None:
        """Keep each function that `original` has where `copy` has one, at any depth."""
        pending, seen = [(copy, original)], set()
        while pending:
            copy, original = pending.pop()
            if isinstance(copy, _CODE) and isinstance(original, _CODE):
                # A method of an object that is being restored has to follow that object.
                owner = id(getattr(copy, "__self__", self))
                if owner not in self._nodes and owner not in self._layers:
                    self._originals.setdefault(id(copy), original)
            elif type(copy) is type(original) and id(copy) not in seen:
                seen.add(id(copy))
                parts, others = self._parts(copy), self._parts(original)
                pending.extend((parts[key], others[key]) for key in parts if key in others)

    def keep_equal_function(self, copy: Any, original: Any) -> None:
        """Keep a function that came after the constructor, if the copy is no different."""
        if (text := _function_text(copy)) is not None and text == _function_text(original):
            self._originals.setdefault(id(copy), original)

    def keep_object(self, copy: Any, original: Any) -> None:
        """Keep `original`, with the contents of `copy`, if it is of a kind that can be refilled."""
        if type(copy) is not type(original) or copy is original or id(copy) in self._originals:
            return
        if type(copy) is np.ndarray:
            alike = (copy.shape, copy.dtype) == (original.shape, original.dtype)
            refillable = alike and original.flags.writeable
        else:
            refillable = type(copy) in (dict, list, np.random.Generator) or _is_plain_object(copy)
        if refillable:
            self._originals[id(copy)] = original
            self._refills.append((copy, original))

    def finish(self) -> None:
        """Make the replacements, within the copies."""
        for node in self._nodes.values():
            holder = vars(node) if _is_plain_object(node) else node
            for key, part in () if type(node) is tuple else self._parts(node).items():
                if (own := self._replaced(part)) is not part:
                    holder[key] = own
        for copy, original in self._refills:
            if isinstance(copy, np.random.Generator):
                original.bit_generator.state = copy.bit_generator.state
            elif isinstance(copy, list | np.ndarray):
                original[... if isinstance(copy, np.ndarray) else slice(None)] = copy
            else:
                source, target = (it if type(it) is dict else vars(it) for it in (copy, original))
                target.clear()
                target.update(source)

    def _replaced(self, node: Any) -> Any:
        if type(node) is tuple:
            parts = tuple(map(self._replaced, node))
            return node if all(map(operator.is_, parts, node)) else parts
        if isinstance(node, MethodType) and id(node.__self__) in self._originals:
            return MethodType(node.__func__, self._originals[id(node.__self__)])
        return self._originals.get(id(node), node)

    def _parts(self, node: Any) -> dict[Any, Any]:
        if type(node) in (list, tuple):
            return dict(enumerate(node))
        if isinstance(node, dict):
            return dict(node)
        return dict(vars(node)) if _is_plain_object(node) and id(node) not in self._layers else {}

    def _walk(self, root: Any) -> Iterator[Any]:
        pending, seen = [root], set()
        while pending:
            if id(node := pending.pop()) not in seen:
                seen.add(id(node))
                yield node
                pending.extend(self._parts(node).values())


def _is_plain_object(value: object) -> bool:
    """Whether all that pickling takes of `value` is its ``__dict__``."""
    kind: Any = type(value)
    return kind is SimpleNamespace or (
        hasattr(value, "__dict__")
        and not isinstance(value, (*_CODE, type, ModuleType, dict, list, tuple, set))
        and not hasattr(kind, "__setstate__")
        and not getattr(kind, "__slots__", ())
        and kind.__reduce_ex__ is object.__reduce_ex__
        and kind.__reduce__ is object.__reduce__
    )


def _function_text(value: Any) -> tuple[Any, ...] | None:
    if not isinstance(value, FunctionType):
        return None
    cells = spelled([value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ())])
    return None if cells is None else (value.__code__, cells)
