"""Tells a training loop from an env by its parameters, also before its code is imported."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from vecspec.conformance.registry import registry
from vecspec.conformance.targets import is_file_name

LOOP_PARAMETERS = ("value", "steps")


def is_loop(make: Any) -> bool:
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(make).parameters.values()
        return _marks_a_loop(one.name for one in parameters if one.default is one.empty)
    return False


def _marks_a_loop(required: Iterable[str]) -> bool:
    return set(required).issuperset(LOOP_PARAMETERS)


def names_a_loop(location: str) -> bool | None:
    """`None` if only an import could tell, as for a name that is bound by an assignment."""
    where, colon, name = location.rpartition(":")
    if not colon:
        return is_loop(registry().configurations[name].make)
    try:
        body = ast.parse(_source_of(where).read_bytes()).body
    except (OSError, SyntaxError, ValueError):  # loading it will say what is wrong
        return None
    for wanted in (name, "__init__"):
        found = [node for node in body if getattr(node, "name", None) == wanted]
        if found and isinstance(found[-1], ast.FunctionDef):
            given = found[-1].args
            positional = [*given.posonlyargs, *given.args]
            required = positional[: len(positional) - len(given.defaults)]
            pairs = zip(given.kwonlyargs, given.kw_defaults, strict=True)
            required += [one for one, default in pairs if default is None]
            return _marks_a_loop(one.arg for one in required)
        body = getattr(found[-1], "body", []) if found else []
    return None


def _source_of(where: str) -> Path:
    if is_file_name(where):
        return Path(where)
    folders, origin = None, None
    for part in where.split("."):
        if (spec := PathFinder.find_spec(part, folders)) is None:
            raise FileNotFoundError(where)
        folders, origin = list(spec.submodule_search_locations or ()), spec.origin
    return Path(origin or "")
