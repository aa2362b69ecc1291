"""Starts multiprocessing's fork server without importing the subject's library again.

The fork server is the default of SB3, and of Python itself from 3.14. Each clause runs in a
process of its own, so each would start a fresh interpreter and wait seconds for torch.
"""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import forkserver, util
from types import ModuleType
from typing import Any, NoReturn

import psutil

from vecspec.conformance.isolation import processes

_COMMAND = "from multiprocessing.forkserver import main"


def hasten() -> None:
    """From now on, a fork server that this process starts has its modules already loaded."""
    spawn, me = util.spawnv_passfds, os.getpid()

    def start(path: Any, arguments: Any, kept: Sequence[int]) -> int:
        command = os.fsdecode(arguments[-1])
        if os.getpid() != me or not command.startswith(_COMMAND):
            return spawn(path, arguments, kept)
        if psutil.Process().num_threads() > 1:
            # CUDA or a thread pool has started, and a fork of that is what the subject avoids.
            return spawn(path, [*arguments[:-1], f"{_imports()}\n{command}"], kept)
        pid = os.fork()
        if pid == 0:
            _serve(command, kept)
        processes.services.add(pid)
        return pid

    util.spawnv_passfds = start  # type: ignore[assignment]


def _imports() -> str:
    """Code that loads this process's packages once, where each worker would load them anew."""
    modules = {
        n: m
        for n, m in sys.modules.copy().items()
        if type(m) is ModuleType and n.isidentifier() and n != "__main__"
    }
    installed = [name for name, m in modules.items() if "-packages" in str(vars(m).get("__file__"))]
    return f"for name in {installed!r}:\n try: __import__(name)\n except Exception: pass"


def _serve(command: str, kept: Sequence[int]) -> NoReturn:
    try:
        # A pipe of the subject that stayed open here would hide the death of a worker. Its number
        # stays taken, because the object that owns it may still close it.
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in {int(name) for name in os.listdir("/dev/fd")} - {0, 1, 2, null, *kept}:
            with suppress(OSError):
                os.dup2(null, descriptor)
        gc.freeze()
        forkserver._forkserver._lock = threading.Lock()  # type: ignore[attr-defined]
        exec(command, {})
    finally:
        os._exit(0)
