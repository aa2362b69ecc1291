"""Nested keys: their two spellings, and sets of them as trees."""

from collections.abc import Iterable
from typing import TypeAlias

Key: TypeAlias = str | tuple[str, ...]
"""A key as users write it: ``"a"``, ``("a",)`` or ``("a", "b")``."""

Path: TypeAlias = tuple[str, ...]
"""A key as a flat tuple, the one spelling used for comparing."""

KeyTree: TypeAlias = dict[str, "KeyTree | None"]
"""A set of keys. ``None`` stands for the whole entry, a nested tree for parts of it."""

RESET = "_reset"
FLAGS = ("done", "terminated", "truncated")


def as_path(key: Key) -> Path:
    if isinstance(key, str):
        return (key,)
    if not isinstance(key, tuple) or not key:
        raise TypeError(f"A key is a string or a non-empty tuple of strings, but got {key!r}.")
    return tuple(name for part in key for name in as_path(part))


def as_key(path: Path) -> Key:
    """The spelling that TensorDict and TorchRL use when they list keys."""
    return path[0] if len(path) == 1 else path


def listed(paths: Iterable[Path]) -> list[Key]:
    """Each key once, the shallowest first."""
    return [as_key(path) for path in sorted(set(paths), key=lambda path: (len(path), path))]


def key_tree(keys: Iterable[Key]) -> KeyTree:
    tree: KeyTree = {}
    for key in keys:
        *groups, last = as_path(key)
        level: KeyTree | None = tree
        for name in groups:
            if level is not None:
                level = level.setdefault(name, {})
        if level is not None:
            level[last] = None
    return tree


def covers(groups: Iterable[Path], path: Path) -> bool:
    """Whether `path` is one of `groups` or lies below one."""
    return any(path[: len(group)] == group for group in groups)
