"""Recipes: the library classes in a subject, each with the arguments that the subject gave it.

A recipe is an expression that builds one of them on `env_fns`, with none of the user's code.
"""

from __future__ import annotations

import copy
import importlib
import inspect
import math
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from types import CodeType, FrameType, FunctionType
from typing import Any

from vecspec.conformance.registry import registry
from vecspec.spec.probes.counters import Probe
from vecspec.spec.probes.gymnasium_env import ProbeEnv

_ROWS, _WIDTH = "env_fns", "len(env_fns)"
_STAND_IN = Probe((5, 9, 7))
"""For the sub-envs of a closed subject, which are the user's code."""


@dataclass(frozen=True)
class Recipe:
    name: str
    """The class, as its library exports it."""
    code: str
    imports: tuple[str, ...]
    """The dotted name of each class in the code."""
    takes_rows: bool
    """Otherwise it is a closed simulator, and takes only their number."""
    stands_for: str = field(compare=False)
    """The name of the subject's own class in its place."""

    def maker(self, takes: str) -> Callable[[Any], Any]:
        """A target whose parameter is `takes`. A closed one brings its own sub-envs, if any."""

        def make(rows: Any) -> Any:
            names = (dotted.rpartition(".") for dotted in self.imports)
            scope = {name: getattr(importlib.import_module(at), name) for at, _, name in names}
            if takes == "num_envs":
                rows = [partial(ProbeEnv, _STAND_IN, row) for row in range(rows)]
            return eval(self.code, {**scope, _ROWS: rows})

        parameter = inspect.Parameter(takes, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        make.__signature__ = inspect.Signature([parameter])  # type: ignore[attr-defined]
        return make


class Constructors:
    """The arguments of each `__init__` that ran while a subject was built."""

    def __init__(self) -> None:
        self._given: dict[tuple[int, CodeType], dict[str, Any]] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        before = sys.getprofile()
        sys.setprofile(self._note)
        try:
            yield
        finally:
            sys.setprofile(before)

    def _note(self, frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        if event == "call" and code.co_name == "__init__" and code.co_argcount:
            # Copies, since a constructor may use up its keywords.
            given = {n: copy.copy(v) if type(v) is dict else v for n, v in frame.f_locals.items()}
            self._given.setdefault((id(given[code.co_varnames[0]]), code), given)

    def arguments(self, env: object, cls: type) -> Iterator[tuple[inspect.Parameter, Any]]:
        """What `cls.__init__` was given for `env`. Raises `LookupError` if it did not run."""
        function = inspect.unwrap(inspect.getattr_static(cls, "__init__"))
        given = self._given[id(env), getattr(function, "__code__", None)]  # type: ignore[index]
        for parameter in list(inspect.signature(function).parameters.values())[1:]:
            value = given[parameter.name]
            if parameter.kind is parameter.VAR_KEYWORD:
                kind, unset = parameter.KEYWORD_ONLY, object()
                yield from ((inspect.Parameter(n, kind, default=unset), value[n]) for n in value)
            elif parameter.kind is not parameter.VAR_POSITIONAL:
                yield parameter, value
            elif value:
                raise LookupError("its arguments have no names")


class Recipes:
    """Those of one instance of `width` rows. `is_library` judges a module by its name."""

    def __init__(
        self, constructors: Constructors, width: int, is_library: Callable[[str], bool]
    ) -> None:
        self._constructors, self._width, self._is_library = constructors, width, is_library

    def within(self, made: object) -> list[Recipe]:
        """One for each env in `made` that has a library class, the innermost first."""
        return list(dict.fromkeys(filter(None, map(self.of, _layers(made, set())))))

    def of(self, env: object) -> Recipe | None:
        """`None` if its nearest library class cannot be built without the user's code."""
        libraries = (cls for cls in type(env).__mro__ if self._is_library(cls.__module__))
        cls = next(filter(registry().knows, libraries), None)
        if cls is None or inspect.isabstract(cls) or self._is_patched(cls):
            return None
        imports, spelled, sized = [], [], False
        try:
            imports.append(_public_name(cls))
            for place, (parameter, value) in enumerate(self._constructors.arguments(env, cls)):
                first = place == 0 and parameter.kind is not parameter.KEYWORD_ONLY
                code = self._argument(value, first, imports)
                if code is None and parameter.default is parameter.empty:
                    return None
                if code not in (None, self._plain(parameter.default, [])):
                    spelled.append(f"{code}" if first else f"{parameter.name}={code}")
                    sized |= _ROWS in f"{code}" and not isinstance(value, str)
        except (LookupError, ValueError):
            return None
        code = f"{cls.__name__}({', '.join(spelled)})"
        takes_rows = _ROWS in code.replace(_WIDTH, "")
        used = tuple(dict.fromkeys(imports))
        return Recipe(used[0], code, used, takes_rows, type(env).__name__) if sized else None

    def _argument(self, value: Any, first: bool, imports: list[str]) -> str | None:
        # The probes go in bare, or a fault in what the user puts around them would be the base's.
        listed = isinstance(value, list | tuple) and value and all(map(callable, value))
        generated = isinstance(value, Iterator)
        if (listed and len(value) == self._width) or (first and (listed or generated)):
            return _ROWS
        if type(value) is int and value == self._width:
            return _WIDTH
        if registry().knows(type(value)) and (inner := self.of(value)):
            imports += inner.imports
            return inner.code
        return self._plain(value, imports)

    def _plain(self, value: Any, imports: list[str]) -> str | None:
        """The code for a value that is mere data."""
        if isinstance(value, Enum) and self._is_library(type(value).__module__):
            with suppress(LookupError):
                imports.append(_public_name(type(value)))
                return f"{type(value).__name__}.{value.name}"
        return repr(value) if _is_data(value) else None

    def _is_patched(self, cls: type) -> bool:
        methods = (value for base in cls.__mro__ for value in vars(base).values())
        homes = {str(f.__globals__.get("__name__")) for f in methods if type(f) is FunctionType}
        others = (home for home in homes if not self._is_library(home))
        return any(home.partition(".")[0] not in sys.stdlib_module_names for home in others)


def _is_data(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_data, value.items() if type(value) is dict else value))
    finite = type(value) is float and math.isfinite(value)
    return finite or value is None or type(value) in (bool, int, str)


def _layers(holder: object, seen: set[int]) -> Iterator[object]:
    seen.add(id(holder))
    for value in list(getattr(holder, "__dict__", {}).values()):
        parts = list(value.values()) if type(value) in (dict, OrderedDict) else value
        for part in parts if type(parts) in (list, tuple) else [value]:
            if id(part) not in seen and registry().knows(type(part)):
                yield from _layers(part, seen)
    yield holder


def _public_name(cls: type) -> str:
    """In the outermost package that has it. Raises `LookupError` if no module does."""
    parts = cls.__module__.split(".")
    for count in range(1, len(parts) + 1):
        module = ".".join(parts[:count])
        if getattr(sys.modules[module], "__dict__", {}).get(cls.__name__) is cls:
            return f"{module}.{cls.__name__}"
    raise LookupError(f"{cls} cannot be imported")
