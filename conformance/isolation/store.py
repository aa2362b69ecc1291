"""Keeps each job's result, so that it is computed once, also among pytest-xdist's workers."""

from __future__ import annotations

import fcntl
import hashlib
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

T = TypeVar("T")


class Store:
    """With a folder, it shares results with the other processes that use the same one."""

    def __init__(self, folder: Path | None = None, namespace: str = "") -> None:
        self._folder, self._namespace = folder, namespace
        self._values: dict[str, Any] = {}

    def get(self, key: str, compute: Callable[[], T]) -> T:
        self._fetch(key, compute, wait=True)
        value: T = self._values[key]
        return value

    def get_all(self, work: Mapping[str, Callable[[], T]]) -> list[T]:
        """Compute first what no other process is computing, then wait for the rest."""
        for key, compute in work.items():
            self._fetch(key, compute, wait=False)
        return [self.get(key, compute) for key, compute in work.items()]

    def _fetch(self, key: str, compute: Callable[[], Any], wait: bool) -> None:
        if key in self._values:
            return
        if self._folder is None:
            self._values[key] = compute()
            return
        name = hashlib.sha256(repr((self._namespace, key)).encode()).hexdigest()
        with open(self._folder / name, "a+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                return
            file.seek(0)
            if data := file.read():
                self._values[key] = pickle.loads(data)
            else:
                self._values[key] = compute()
                file.write(cloudpickle.dumps(self._values[key]))
                file.flush()
