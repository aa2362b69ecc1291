"""Pickles what a fresh interpreter needs in order to build the rows as the caller would."""

from __future__ import annotations

import copy
import gc
import io
import pickle
import sys
import warnings
from contextlib import suppress
from functools import cached_property
from importlib.machinery import ModuleSpec
from multiprocessing import context
from multiprocessing.reduction import ForkingPickler
from os.path import samefile
from types import FunctionType, ModuleType
from typing import Any, cast

import cloudpickle
import gymnasium


def dumps(value: Any, *, share: bool = False) -> bytes:
    """Pickle `value`, taking along the code that a worker could not import.

    With `share`, what lies in shared memory crosses as a handle, which one worker can open once.
    """
    stream = io.BytesIO()
    pickler = _Pickler(stream, share)
    spawning = context.get_spawning_popen()
    try:
        if share:
            context.set_spawning_popen(cast(Any, _Handles))
        pickler.dump(value)
    finally:
        context.set_spawning_popen(spawning)
        for module in pickler.sent_by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return stream.getvalue()


def share_env_creators() -> None:
    """Move the state of TorchRL's `EnvCreator`s, such as running statistics, to shared memory.

    TorchRL leaves that to the pickler of `multiprocessing`, which moves every tensor that it meets.
    A fork meets none, and a constructor may reach a creator in any way, so they are searched for.
    """
    kind = getattr(sys.modules.get("torchrl.envs"), "EnvCreator", None)
    for found in gc.get_objects() if kind else ():
        if kind in type(found).__mro__ and getattr(found, "_share_memory", False):
            _share(vars(found).get("_transform_state_dict"))


def _share(state: Any) -> None:
    if isinstance(state, dict):
        for item in state.values():
            _share(item)
    elif hasattr(state, "share_memory_") and not (state.is_shared() or state.is_meta):
        state.share_memory_()


class _Handles:
    """`multiprocessing` pickles its locks and values only for a process that it is starting."""

    @staticmethod
    def duplicate_for_child(descriptor: int) -> int:
        return descriptor

    @staticmethod
    def DupFd(descriptor: int) -> object:
        from multiprocessing.resource_sharer import DupFd

        return DupFd(descriptor)


def _is_shared(value: Any, reducer: Any) -> bool:
    """Whether `multiprocessing`'s way to pickle `value` keeps something shared that is now."""
    if reducer.__module__.startswith("torch"):
        # torch's way would move any tensor into shared memory. The usual way ends at its storage.
        storage = getattr(value, "_untyped_storage", value)
        is_storage = type(storage).__name__ == "UntypedStorage"
        return bool(is_storage and storage.device.type == "cpu" and storage.is_shared())
    if reducer.__module__ == "multiprocessing.sharedctypes":
        return hasattr(value, "_wrapper")
    return bool(reducer.__module__ != "multiprocessing.reduction")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also sends by value what was loaded straight from a file, as test modules often are."""

    def __init__(self, stream: io.BytesIO, share: bool) -> None:
        super().__init__(stream, protocol=pickle.HIGHEST_PROTOCOL)
        self._sharers = vars(ForkingPickler)["_extra_reducers"] if share else {}
        self.sent_by_value: list[ModuleType] = []

    def reducer_override(self, value: Any) -> Any:
        if (reducer := self._sharers.get(type(value))) and _is_shared(value, reducer):
            return reducer(value)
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
