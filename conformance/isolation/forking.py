"""Gives an instance a process of its own, for a simulator that allows only one in each."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import cloudpickle

from vecspec.conformance.isolation import channel, interpreter
from vecspec.spec.verdicts import Skip

T = TypeVar("T")

fresh_interpreters = not hasattr(os, "fork")
"""Whether that process is a fresh interpreter, and no fork. The host sets it by its backend."""


def in_own_process(work: Callable[[], T], passed_on: tuple[type[Exception], ...] = ()) -> T:
    """Return what `work` returns in another process. If that dies, this one dies the same way."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "outcome")
        if fresh_interpreters:
            task = cloudpickle.dumps((work, passed_on, path))
            code = subprocess.run(channel.command("forking", sys.path), input=task).returncode
        elif pid := os.fork():
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        else:
            _do(work, passed_on, path)
        data = path.read_bytes() if path.exists() else b""
    if not data:
        # The supervisor watches this process, and knows which call was under way.
        if code < 0:
            with suppress(OSError):
                signal.signal(-code, signal.SIG_DFL)
            os.kill(os.getpid(), -code)
        os._exit(code)
    result: T
    result, raised = pickle.loads(data)
    if raised:
        raise raised
    return result


def _do(work: Callable[[], Any], passed_on: tuple[type[Exception], ...], path: Path) -> NoReturn:
    expected: tuple[type[Exception], ...] = (Skip, *passed_on)
    try:
        outcome: tuple[object, Exception | None]
        try:
            outcome = work(), None
        except expected as error:
            outcome = None, error
        except Exception:
            outcome = None, RuntimeError(traceback.format_exc())
        path.write_bytes(cloudpickle.dumps(outcome))
    finally:
        os._exit(0)


def main() -> None:
    interpreter.prepare()
    _do(*pickle.load(sys.stdin.buffer))
