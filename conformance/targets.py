"""Turns what the user typed into the subjects to check, without importing any of their code."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.registry import registry
from vecspec.spec.traits import suggestion

_LIBRARIES = ("lib", "lib64", "local/lib", "DLLs")


@dataclass(frozen=True)
class Target:
    """One subject, in a form that another process can load."""

    name: str
    """The subject's name in reports."""
    location: str
    """A built-in configuration, `/path/FILE.py:NAME` or `package.module:NAME`."""
    group: str
    """What the user typed. A built-in name may stand for several subjects."""
    import_paths: tuple[str, ...] = ()


def builtin_groups() -> dict[str, list[str]]:
    """Each built-in target, with the configurations that it stands for."""
    groups: dict[str, list[str]] = {}
    for name in registry().configurations:
        groups.setdefault(name.partition("/")[0], []).append(name)
    return dict(sorted(groups.items()))


def resolve(text: str) -> tuple[list[Target], list[str]]:
    """The subjects that a target stands for, and a note on each that is left out."""
    if ":" in text:
        return [Target(text, locate(text), text, import_paths())], []
    known, groups = registry(), builtin_groups()
    names = [text] if text in known.configurations else groups.get(text)
    if names is None:
        if text.endswith(".py") or os.path.isfile(text):
            raise CannotCheck(f"target {text} names no function: write {text}:NAME")
        hint = suggestion(text, [*groups, *known.configurations])
        raise CannotCheck(
            f"unknown target {text!r}. {hint}A target is "
            f"FILE.py:NAME, package.module:NAME or one of {', '.join(groups)}{known.trouble()}"
        )
    lacking = {name: lack for name in names if (lack := known.lacking(name))}
    if len(lacking) == len(names):
        raise CannotCheck(f"target {text} {lacking[names[0]]}")
    present = [Target(name, name, text, import_paths()) for name in names if name not in lacking]
    return present, [f"{name} was not checked: it {lack}" for name, lack in lacking.items()]


def locate(text: str) -> str:
    """`FILE.py:NAME` with an absolute path, or `package.module:NAME` as it is."""
    where, _, name = (part.strip() for part in text.rpartition(":"))
    if not where or not name:
        raise CannotCheck(f"{text!r} is not of the form FILE.py:NAME or package.module:NAME")
    if not is_file_name(where):
        return f"{where}:{name}"
    path = Path(os.path.expanduser(where))
    if not os.path.isfile(path):
        raise CannotCheck(f"{text}: there is no file {path.absolute()}")
    return f"{path.absolute()}:{name}"


def is_file_name(where: str) -> bool:
    return where.endswith(".py") or os.sep in where or "/" in where


def is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def import_paths() -> tuple[str, ...]:
    """The folders on `sys.path` that are the user's own, and then the working directory."""
    ours = {sys.prefix, sys.base_prefix, sys.exec_prefix, sys.base_exec_prefix}
    libraries = [Path(prefix, name) for prefix in ours for name in _LIBRARIES]
    folders = (os.path.abspath(entry) for entry in sys.path if os.path.isdir(entry or "."))
    own = (
        folder
        for folder in folders
        if folder in _python_path() or not any(map(Path(folder).is_relative_to, libraries))
    )
    scripts = {os.path.join(prefix, "bin") for prefix in ours}
    return (*dict.fromkeys(f for f in own if f not in (os.getcwd(), *scripts)), os.getcwd())


def _python_path() -> list[str]:
    return [os.path.abspath(p) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p]
