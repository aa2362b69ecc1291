"""What a subject does to its interpreter: whether that may be forked, or used for another job."""

from __future__ import annotations

import copy
import faulthandler
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
import psutil

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.isolation import processes

STUCK_THREAD = "vecspec-stuck"
"""The name for a thread that spoils its interpreter if it outlives its job."""
_SLOW_TO_IMPORT = (
    "gymnasium",
    "torch",
    "tensordict",
    "torchrl.envs",
    "stable_baselines3",
    "tianshou.env",
)
"""Libraries that take a worker seconds to import, and that start no thread when they are."""
_LEAKED_HANDLES, _LEAKED_BYTES = 200, 2 << 30
"""What jobs may leak before the next one could run out: often 1,024 open files are the limit."""


def prepare(progress: Callable[[], None] = lambda: None) -> None:
    """`progress` is called for each new module, since a call that still imports is not hung."""
    faulthandler.enable()
    if hasattr(signal, "SIGUSR1"):
        faulthandler.register(signal.SIGUSR1)  # shows where a hung subject is
    sys.meta_path.insert(0, _ImportListener(progress))


class _ImportListener:
    """A finder that finds nothing."""

    def __init__(self, progress: Callable[[], None]) -> None:
        self._progress, self._asked = progress, set[str]()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name not in self._asked:
            self._asked.add(name)
            self._progress()
        # This comes just before a fork server starts, as SB3's and Python 3.14's workers need.
        # Unless it is told what to load, each of a check's hundreds of workers imports torch anew.
        if name == "multiprocessing.popen_forkserver":
            multiprocessing.set_forkserver_preload([n for n in _SLOW_TO_IMPORT if n in sys.modules])


def reseed() -> None:
    """Or each job would repeat the host's streams, or begin where the last job's subject seeded."""
    random.seed()
    np.random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def cuda_started() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_initialized())


def require_cuda() -> None:
    """A CUDA job must not go green by skipping.

    Only the job's own process may ask, since on a MIG slice the question starts the driver.
    """
    try:
        import torch
    except ImportError:
        raise CannotCheck("--device cuda needs torch: install the extra 'torch'") from None
    if not torch.cuda.is_available():
        why = "finds no GPU" if torch.version.cuda else "is a build without CUDA"
        raise CannotCheck(f"--device cuda needs a usable GPU, and torch {torch.__version__} {why}")


class State:
    """This interpreter, as it was before a subject's code ran."""

    def __init__(self) -> None:
        self._me = psutil.Process()
        self._threads = self._me.num_threads()
        self._metadata: list[tuple[type, Any, Any]] = []
        self._limits: tuple[int, int] | None = None
        self._folder = os.getcwd()

    def unfit_to_fork(self) -> bool:
        """Whether it now has what a fork would lack, or would be slow to get for itself."""
        if cuda_started():
            return True
        if processes.FORK_SERVER in map(processes.service, processes.family().values()):
            return True
        for _ in range(10):  # a thread that is on its way out does not count
            if self._me.num_threads() <= self._threads:
                return False
            time.sleep(0.01)
        return True

    def keep_metadata(self) -> None:
        """Note what env classes declare. A write to it would show only in the first job."""
        self._folder = os.getcwd()
        for cls in _subclasses(gymnasium.Env, gymnasium.vector.VectorEnv):
            with suppress(Exception):
                if type(metadata := vars(cls)["metadata"]) is dict:
                    self._metadata.append((cls, metadata, copy.deepcopy(metadata)))

    def restore(self) -> bool:
        """Undo what a job has changed. False means that it has left too much for another."""
        os.chdir(self._folder)
        for cls, metadata, before in self._metadata:
            metadata.clear()
            metadata.update(copy.deepcopy(before))
            cls.metadata = metadata  # type: ignore[attr-defined]
        me = self._me
        handles = me.num_threads() + (me.num_fds() if psutil.POSIX else me.num_handles())
        memory = me.memory_info().rss
        self._limits = self._limits or (handles + _LEAKED_HANDLES, memory + _LEAKED_BYTES)
        stuck = any(thread.name == STUCK_THREAD for thread in threading.enumerate())
        return not stuck and bool(handles <= self._limits[0] and memory <= self._limits[1])


def _subclasses(*classes: type) -> Iterator[type]:
    for cls in classes:
        yield cls
        yield from _subclasses(*cls.__subclasses__())
