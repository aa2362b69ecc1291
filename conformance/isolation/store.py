"""Keeps what is costly to compute, for this process and for others that use the same folder."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

T = TypeVar("T")


class Store:
    """With `locked`, processes that run at the same time wait for each other's values."""

    def __init__(self, folder: Path | None = None, namespace: str = "", locked: bool = False):
        self._folder, self._namespace, self._locked = folder, namespace, locked
        self._values: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self._folder, self._namespace, self._locked)

    def get(self, key: str, compute: Callable[[], T]) -> T:
        """What `compute` raises passes through, and is not kept."""
        self._fetch(key, compute, wait=True)
        value: T = self._values[key]
        return value

    def get_all(self, work: Mapping[str, Callable[[], T]]) -> list[T]:
        """Compute first what no other process is computing, then wait for the rest."""
        for key, compute in work.items():
            with suppress(TimeoutError):
                self._fetch(key, compute, wait=False)
        return [self.get(key, compute) for key, compute in work.items()]

    def _fetch(self, key: str, compute: Callable[[], Any], wait: bool) -> None:
        if key in self._values:
            return
        if self._folder is None:
            self._values[key] = compute()
            return
        path = self._folder / hashlib.sha256(repr((self._namespace, key)).encode()).hexdigest()
        with _lock(path, wait) if self._locked else nullcontext():
            if path.exists():
                self._values[key] = pickle.loads(path.read_bytes())
                return
            self._values[key] = compute()
            partly = path.with_suffix(".part")  # a death must not leave half a value
            partly.write_bytes(cloudpickle.dumps(self._values[key]))
            partly.replace(path)


def _lock(path: Path, wait: bool) -> Any:
    from filelock import FileLock  # it loads asyncio, which a host does not need

    return FileLock(path.with_suffix(".lock"), timeout=-1 if wait else 0)
