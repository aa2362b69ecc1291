"""Pickles what a fresh interpreter needs in order to build the rows as the caller would."""

from __future__ import annotations

import copy
import io
import pickle
import sys
import warnings
from contextlib import suppress
from functools import cached_property
from importlib.machinery import ModuleSpec
from os.path import samefile
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import gymnasium


def dumps(value: Any) -> bytes:
    """Pickle `value`, taking along the code that a worker could not import."""
    stream = io.BytesIO()
    pickler = _Pickler(stream, protocol=pickle.HIGHEST_PROTOCOL)
    try:
        pickler.dump(value)
    finally:
        for module in pickler.sent_by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also sends by value what was loaded straight from a file, as test modules often are."""

    def __init__(self, stream: io.BytesIO, protocol: int) -> None:
        super().__init__(stream, protocol=protocol)
        self.sent_by_value: list[ModuleType] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            module = sys.modules.get(value.__module__)
            if (
                module is not None
                and _loaded_from_file(module)
                and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
            ):
                cloudpickle.register_pickle_by_value(module)
                self.sent_by_value.append(module)
        return super().reducer_override(value)


_FOUND_BY_IMPORT: set[tuple[str, str]] = set()


def _loaded_from_file(module: ModuleType) -> bool:
    """Whether `module` is Python source that importing its name would not find."""
    name, file = module.__name__, getattr(module, "__file__", None) or ""
    if name == "__main__" or not file.endswith(".py") or (name, file) in _FOUND_BY_IMPORT:
        return False
    try:
        spec = _find_afresh(name)
        found = spec is not None and (not spec.has_location or samefile(spec.origin or "", file))
    except Exception:
        # Another package's import hook failed, so there is no evidence against the usual way.
        return False
    if found:
        _FOUND_BY_IMPORT.add((name, file))
    return not found and sys.modules.get(name) is module


def _find_afresh(name: str) -> ModuleSpec | None:
    """Search as `import` would in a process that has not loaded the module yet."""
    parent, folders = name.rpartition(".")[0], None
    if parent:
        package = _find_afresh(parent)
        if package is None:
            return None
        folders = list(getattr(sys.modules.get(parent), "__path__", ()))
    return next(filter(None, (finder.find_spec(name, folders) for finder in sys.meta_path)), None)


class _EntryPoint:
    """An env class that is unpickled on first use, so that unused ids import nothing."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    @cached_property
    def _target(self) -> Any:
        return pickle.loads(self._pickled)

    @property
    def metadata(self) -> Any:
        return self._target.metadata

    def __call__(self, **kwargs: Any) -> Any:
        return self._target(**kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _EntryPoint, (self._pickled,)


def export_registry() -> list[bytes]:
    """Pickle every id that `gymnasium.make` knows here and that can be pickled."""
    pickled = []
    for registered in list(gymnasium.registry.values()):
        with suppress(Exception):
            spec = copy.copy(registered)
            spec.vector_entry_point = None
            target: Any = spec.entry_point
            if isinstance(target, str):
                module_name, _, attribute = target.partition(":")
                module = sys.modules.get(module_name)
                if module and (module_name == "__main__" or _loaded_from_file(module)):
                    target = getattr(module, attribute)
            if callable(target):
                spec.entry_point = _EntryPoint(dumps(target))
            pickled.append(dumps(spec))
    return pickled


def import_registry(pickled: list[bytes]) -> None:
    """Register the caller's ids in this process."""
    # A package registers its ids again when its first env is made here.
    warnings.filterwarnings("ignore", message=".*Overriding environment")
    for entry in pickled:
        # An id that cannot be loaded matters only if it is used, and `make` then says so.
        with suppress(Exception):
            spec = pickle.loads(entry)
            gymnasium.registry[spec.id] = spec
