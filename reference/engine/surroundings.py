"""Notices where a worker builds another env than the caller would.

Each process surveys the values that its rows' code reads: module globals, class attributes, and
what the constructors captured. The caller compares the surveys.
"""

from __future__ import annotations

import argparse
import enum
import itertools
import operator
import pickle
import random
import sys
import warnings
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from vecspec.reference.engine.runner import Runner

# A module and a dotted name in it. The module is empty for what a constructor carries along.
Place = tuple[str, str]
# For each place, the parts of its value in words, by the expression that reads the part.
Survey = dict[Place, dict[str, str]]
_PLAIN = (bool, int, float, str, bytes, type(None), np.generic, enum.Enum, PurePath)
_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.SeedSequence, random.Random)
_STREAM, _MAPPING = "a stream at ", "a dict of "
_LAZY = ("None", "False", _MAPPING)
_DEPTH, _WIDTH, _NAMED = 3, 200, 3


class Report(NamedTuple):
    """The surveys of one process, before and after it built its rows."""

    before: Survey
    after: Survey


def construct(runner: Runner, env_fns: Sequence[Callable[[], Any]]) -> Report:
    before = survey(env_fns, [])
    runner.construct(env_fns)
    return Report(before, survey(env_fns, runner.envs))


def survey(env_fns: Sequence[Callable[[], Any]], envs: Sequence[Any]) -> Survey:
    reader = _Reader()
    # The walk meets arbitrary objects. One that fails when looked at ends it, and nothing else.
    with suppress(Exception):
        for env_fn in env_fns:
            reader.follow(env_fn)
        for env in envs:
            while isinstance(env, gymnasium.Wrapper):
                reader.follow(type(env))
                env = env.env
            reader.follow(type(env), even_installed=isinstance(env, gymnasium.Env))
    return reader.found


def warn_of_settings(reports: Sequence[Report]) -> None:
    """Warn of values that the caller changed after importing their module."""
    differing: dict[str, str] = {}
    for before, after in reports:
        for place, late in after.items():
            with suppress(Exception):  # The caller has no such module, or no such name in it.
                value: Any = sys.modules[place[0]]
                for name in place[1].split("."):
                    value = vars(value)[name]
                own = _settings(dict(_parts(".".join(place), value)))
                first = _settings(before.get(place, late))
                if own not in (first, _settings(late)):
                    name = next(name for name in own if own[name] != first.get(name))
                    there = first.get(name, "missing")
                    differing[name] = f"{name} is {own[name]:.40} here but {there:.40} there"
    if differing:
        warnings.warn(
            "workers import their modules afresh, so their rows miss what was set at run time: "
            f"{_some(list(differing.values()))}. Pass such values to the constructors as "
            "arguments, or use context='fork' or num_workers=0",
            stacklevel=2,
        )


def warn_of_copies(reports: Sequence[Report]) -> None:
    """Warn of generators and counters that several processes begin alike, and advance apart."""
    starts: Counter[tuple[str, str]] = Counter()
    for before, after in reports:
        for place, late in after.items():
            for name, start in before.get(place, late).items():
                # A constructor may set a module's value, or fill a cache, in each process alike.
                changed = not place[0] and late.get(name, start) != start
                if start.startswith(_STREAM) or (changed and not start.startswith(_LAZY)):
                    starts[name, start] += 1
    if copied := sorted({name for (name, _), count in starts.items() if count > 1}):
        warnings.warn(
            f"each process has its own copy of {_some(copied)}, so rows in different processes may "
            "repeat each other. Give each constructor its own value or seed, or use num_workers=0",
            stacklevel=2,
        )


class _Reader:
    """Follows the names that code reads, through the user's own modules."""

    def __init__(self) -> None:
        self.found: Survey = {}
        self._seen: dict[int, object] = {}

    def follow(self, value: Any, *, even_installed: bool = False) -> None:
        if not callable(value) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, partial):
            for name, item in [*enumerate(value.args), *value.keywords.items()]:
                self._note("", f"the constructors' argument {name}", item)
            self.follow(value.func)
        elif isinstance(value, MethodType):
            self._note("", type(value.__self__).__name__, value.__self__)
            self.follow(value.__func__)
        elif not isinstance(value, FunctionType | type):
            self._note("", type(value).__name__, value)
            for part in [type(value), *getattr(value, "__dict__", {}).values()]:
                if isinstance(part, type | FunctionType | partial):
                    self.follow(part)
        elif even_installed or _is_own(value.__module__):
            (self._class if isinstance(value, type) else self._function)(value)

    def _class(self, kind: Any) -> None:
        found = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
        module = kind.__module__ if found else ""
        for name, value in vars(kind).items():
            code = value.fget if isinstance(value, property) else value
            code = code.__func__ if isinstance(code, classmethod | staticmethod) else code
            if isinstance(code, FunctionType):
                self.follow(code, even_installed=True)
            # Gymnasium's own vector envs write to `metadata`.
            if not name.startswith("__") and name != "metadata":
                self._note(module, f"{kind.__name__}.{name}", value)
        for base in kind.__bases__:
            self.follow(base)

    def _function(self, function: Any) -> None:
        code, names = function.__code__, _names(function.__code__)
        home = sys.modules.get(function.__module__)
        module = function.__module__ if home and vars(home) is function.__globals__ else ""
        parameters, defaults = code.co_varnames[: code.co_argcount], function.__defaults__ or ()
        captured = dict(zip(parameters[::-1], defaults[::-1], strict=False))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                captured[name] = cell.cell_contents
        self._read("", captured, list(captured), names, set())
        self._read(module, function.__globals__, names, names, set())

    def _read(
        self, module: str, scope: dict[str, Any], keys: list[str], names: list[str], met: set[str]
    ) -> None:
        """Note the `keys` of `scope`. Of a module among them, note the attributes in `names`."""
        for key in keys:
            if key.startswith("__") or key not in scope:
                continue
            value = scope[key]
            if not isinstance(value, ModuleType):
                self._note(module, key, value)
            elif value.__name__ not in met and not _is_standard(value.__name__):
                met.add(value.__name__)
                self._read(value.__name__, vars(value), names, names, met)

    def _note(self, module: str, name: str, value: Any) -> None:
        place = ("" if module == "__main__" else module, name)
        # Private containers are mostly caches, and a library's are its own affair.
        private, own = name.rpartition(".")[2].startswith("_"), not place[0] or _is_own(module)
        if isinstance(value, _PLAIN):
            wanted = own or not private
        else:
            wanted = own and (not private or _is_stream(value))
        if wanted and place not in self.found:
            self.found[place] = dict(_parts(".".join(filter(None, place)), value))
        if isinstance(value, type | FunctionType | partial | MethodType):
            self.follow(value)


def _parts(name: str, value: Any, depth: int = _DEPTH) -> Iterator[tuple[str, str]]:
    kind = type(value)
    items: Any = ()
    if isinstance(value, _PLAIN):
        yield name, repr(value)
    elif _is_stream(value):
        yield name, f"{_STREAM}{_position(value)}"
    elif isinstance(value, np.ndarray) and value.size <= _WIDTH and not value.dtype.hasobject:
        yield name, repr(value.tolist())
    elif isinstance(value, type | FunctionType):
        yield name, value.__name__
    elif isinstance(value, dict):
        yield name, f"{_MAPPING}{len(value)}"
        items = ((f"[{key!r}]", item) for key, item in value.items() if isinstance(key, _PLAIN))
    elif isinstance(value, list | tuple | deque):
        yield name, f"a sequence of {len(value)}"
        items = ((f"[{index}]", item) for index, item in enumerate(value))
    else:
        yield name, f"a {kind.__name__}"
        record = kind in (SimpleNamespace, argparse.Namespace) or is_dataclass(value)
        if record or (_is_own(kind.__module__) and not isinstance(value, gymnasium.Env)):
            items = ((f".{key}", item) for key, item in getattr(value, "__dict__", {}).items())
    for suffix, item in itertools.islice(items, _WIDTH if depth else 0):
        yield from _parts(name + suffix, item, depth - 1)


def _is_stream(value: object) -> bool:
    counts = isinstance(value, Iterator) and type(value).__module__ in ("itertools", "builtins")
    return counts or (isinstance(value, _GENERATORS) and not isinstance(value, random.SystemRandom))


def _position(stream: Any) -> object:
    if isinstance(stream, _GENERATORS):
        return zlib.crc32(pickle.dumps(stream))
    return stream if isinstance(stream, itertools.count) else operator.length_hint(stream)


def _settings(parts: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in parts.items() if not text.startswith(_STREAM)}


def _names(code: CodeType) -> list[str]:
    """The globals and attributes that `code` names."""
    inner = [name for item in code.co_consts if isinstance(item, CodeType) for name in _names(item)]
    return [*code.co_names, *inner]


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names and module != "__main__"


def _is_own(module: str | None) -> bool:
    """Whether a module is the user's, and not part of Python or of an installed package."""
    if not module or _is_standard(module) or module.partition(".")[0] == "vecspec":
        return False
    return "-packages" not in (getattr(sys.modules.get(module), "__file__", None) or "")


def _some(items: list[str]) -> str:
    more = f", and {len(items) - _NAMED} more" if len(items) > _NAMED else ""
    return ", ".join(items[:_NAMED]) + more
