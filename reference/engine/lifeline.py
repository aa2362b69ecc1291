"""When a worker ends: with its caller or at its caller's word, and on no other signal."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# These reach a whole job, from a terminal, a scheduler or a service manager. They are the caller's
# to handle, and it may need its rows in order to save.
_JOB_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
# Nothing else sends this one, and a process without a handler ignores it.
_DISMISSAL = "SIGURG"
_PR_SET_PDEATHSIG = 1


class Dismissed(BaseException):
    """The caller is closing and will not wait for the command that is running."""


dismissed = threading.Event()


def dismiss(pid: int) -> None:
    """Have a worker give up its command, close its rows and exit."""
    os.kill(pid, signal.Signals[_DISMISSAL])


def _numbers(*names: str) -> list[signal.Signals]:
    return [signal.Signals[name] for name in names]


@contextmanager
def signals_held() -> Iterator[None]:
    """A worker that is started in here gets no signal until it has called `take_signals`."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _numbers(*_JOB_SIGNALS, _DISMISSAL))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def take_signals() -> None:
    """Outlive the job's signals, by a handler: a row's simulator would inherit `SIG_IGN`."""
    dismissed.clear()
    signal.set_wakeup_fd(-1)
    for number in _numbers(*_JOB_SIGNALS):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _carry_on)
            signal.siginterrupt(number, False)
    signal.signal(signal.Signals[_DISMISSAL], _give_up)
    _spare_forks()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _numbers(*_JOB_SIGNALS, _DISMISSAL))


def _carry_on(number: int, frame: object) -> None:
    pass


def _give_up(number: int, frame: object) -> None:
    dismissed.set()
    raise Dismissed


def _spare_forks() -> None:
    """A process that a row forks keeps no handler of ours, so that the row can terminate it."""
    masks: dict[int, set[int | signal.Signals]] = {}

    def hold() -> None:
        held = _numbers(*_JOB_SIGNALS)
        masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, held)

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, masks.pop(threading.get_ident()))

    def restore() -> None:
        for number in _numbers(*_JOB_SIGNALS, _DISMISSAL):
            if signal.getsignal(number) in (_carry_on, _give_up):
                signal.signal(number, signal.SIG_DFL)
        release()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=restore)


def end_with(caller: int, *, tied: bool) -> None:
    """See to it that this process ends with the caller, even while a row hangs."""
    # Only the kernel can end a row that hangs holding the GIL. Its signal follows the thread
    # that started this process, so the caller asks for it only from its main thread.
    if tied and sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))

    def watch() -> None:
        while os.getppid() == caller:
            time.sleep(0.5)
        time.sleep(0.5)  # An idle worker has seen its pipe close, and is closing its rows.
        os._exit(1)

    threading.Thread(target=watch, name="vecspec-orphan-watch", daemon=True).start()
