"""Gives a worker the caller's current GPU, so that "cuda" means the same device in every row.

A worker whose rows use no GPU pays nothing: torch is not imported, and CUDA is not started, for it.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def inherit(index: int) -> None:
    """Select the device when this process starts CUDA, if it ever does."""
    if "torch" in sys.modules:
        _select_on_start(sys.modules["torch"].cuda, index)
    else:
        sys.meta_path.insert(0, _AfterTorch(index))


def _select_on_start(cuda: Any, index: int) -> None:
    if cuda.is_initialized():
        cuda.set_device(index)
        return
    # torch looks this function up by name before a process's first use of a GPU.
    start = cuda._lazy_init

    def start_there() -> None:
        cuda._lazy_init = start
        start()
        cuda.set_device(index)

    cuda._lazy_init = start_there


class _AfterTorch:
    """An import hook that has torch imported as usual, and then leaves."""

    def __init__(self, index: int) -> None:
        self._index, self._searching = index, False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch" or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec is not None:
            loader: Any = spec.loader
            run = loader.exec_module

            def exec_module(module: Any) -> None:
                run(module)
                sys.meta_path.remove(self)
                _select_on_start(module.cuda, self._index)

            loader.exec_module = exec_module
        return spec
