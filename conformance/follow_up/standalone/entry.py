"""How a script gets an instance: by importing the target, or by its library's own constructor."""

from __future__ import annotations

import keyword
import multiprocessing
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vecspec.conformance.follow_up.recipes import Recipe
from vecspec.conformance.follow_up.standalone.apis import APIS
from vecspec.conformance.follow_up.standalone.literals import literal
from vecspec.conformance.loading import load_object
from vecspec.conformance.targets import Target, is_file_name, is_installed


def _workers_linger() -> bool:
    return any(not worker.daemon for worker in multiprocessing.active_children())


@dataclass(frozen=True)
class Entry:
    """To be made while an instance is open."""

    api: str
    paths: tuple[str, ...]
    """The lines that extend the import path."""
    imports: tuple[str, ...]
    code: str
    """An expression that builds an instance on `env_fns`."""
    workers_linger: bool = field(default_factory=_workers_linger)
    """Its workers would keep a script from ending, unless it is closed."""


def api_of(subject: object, made: object) -> str | None:
    """The API in which the kit spoke to `made`, unless an adapter of its own stood between."""
    caller = next(cls for cls in type(subject).__mro__ if {"reset", "step"} & vars(cls).keys())
    api = vars(caller).get("api")
    return api if api in APIS and subject is not made else None


def by_recipe(api: str, recipe: Recipe) -> Entry | None:
    if any(dotted.startswith("vecspec.") for dotted in recipe.imports):
        return None
    modules: dict[str, list[str]] = {}
    for module, _, name in (dotted.rpartition(".") for dotted in sorted(recipe.imports)):
        modules.setdefault(module, []).append(name)
    imports = (f"from {module} import {', '.join(names)}" for module, names in modules.items())
    return Entry(api, (), tuple(imports), recipe.code)


def by_import(api: str, target: Target, keywords: Mapping[str, Any]) -> Entry | None:
    """`keywords` are those with which the kit calls the target."""
    where, _, name = target.location.rpartition(":")
    module, parts = load_object(f"{where}:__name__"), name.split(".")
    if parts[-1].isdecimal():  # `clause_tests` was given it, and that file imports the kit
        make = load_object(target.location)
        home, own_name = getattr(make, "__module__", ""), getattr(make, "__name__", "")
        if getattr(sys.modules.get(home), own_name, None) is make:
            module, parts = home, [own_name]
    if module.startswith("vecspec."):
        return None
    folders = [os.path.dirname(os.path.realpath(where))] if is_file_name(where) else []
    first, *rest = parts
    if module.startswith("vecspec_target_"):  # a file that cannot be imported by its name
        found = f"runpy.run_path({literal(where)})[{literal(first)}]"
    elif all(map(_is_name, (*module.split("."), first))):
        found = ""
    else:
        found = f"vars(importlib.import_module({literal(module)}))[{literal(first)}]"
    imports = [] if found else [f"from {module} import {first}" + " as make" * (first != "make")]
    code = found or "make"
    for part in rest:
        code = f"{code}[{int(part)}]" if part.isdecimal() else f"getattr({code}, {literal(part)})"
    given = [] if "env_fns" in keywords else ["env_fns"]
    given += [f"{n}={n if n == 'env_fns' else literal(v)}" for n, v in keywords.items()]
    paths = _paths(target.import_paths, folders)
    return Entry(api, paths, tuple(imports), f"{code}({', '.join(given)})")


def _is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def _paths(import_paths: Sequence[str], folders: list[str]) -> tuple[str, ...]:
    """Of the user's folders, those that something was imported from, in the host's order."""
    while folders and os.path.isfile(os.path.join(folders[-1], "__init__.py")):
        folders = [*folders, os.path.dirname(folders[-1])]
    specs = [getattr(m, "__spec__", None) for name, m in [*sys.modules.items()] if "." not in name]
    places = (spec.submodule_search_locations or [spec.origin or ""] for spec in specs if spec)
    used = {os.path.dirname(place) for some in places for place in some}
    first = [path for path in import_paths[:-1] if path in used and not is_installed(path)]
    last = [path for path in dict.fromkeys((*import_paths[-1:], *folders[::-1])) if path in used]
    last = [path for path in last if path not in first]
    return (
        *[f"sys.path[:0] = {literal(first)}"] * bool(first),
        *[f"sys.path += {literal(last)}"] * bool(last),
    )
