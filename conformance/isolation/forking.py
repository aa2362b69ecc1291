"""Gives an instance a process of its own, for a simulator that allows only one in each."""

from __future__ import annotations

import os
import pickle
import signal
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import cloudpickle

from vecspec.spec.verdicts import Skip

T = TypeVar("T")


def in_own_process(work: Callable[[], T], passed_on: tuple[type[Exception], ...] = ()) -> T:
    """Return what `work` returns in a fork. If that dies, this process dies in the same way."""
    expected: tuple[type[Exception], ...] = (Skip, *passed_on)
    with tempfile.TemporaryFile() as file:
        if (pid := os.fork()) == 0:
            try:
                outcome: tuple[object, Exception | None]
                try:
                    outcome = work(), None
                except expected as error:
                    outcome = None, error
                except Exception:
                    outcome = None, RuntimeError(traceback.format_exc())
                file.write(cloudpickle.dumps(outcome))
                file.flush()
            finally:
                os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        file.seek(0)
        data = file.read()
    if not data:
        # The runner watches this process, and knows which call was under way.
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
