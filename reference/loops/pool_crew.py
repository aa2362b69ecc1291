"""The members of a pool as one group: calls go out, and any failure ends them all."""

import concurrent.futures
import os
import pickle
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

_GRACE_SECONDS = 3.0


class CollectorError(RuntimeError):
    """A collector of a pool raised, died or ran out of time. The pool is shut down."""

    def __init__(self, message: str, index: int | None = None) -> None:
        super().__init__(message)
        self.index = index


class Host(Protocol):
    """Where a member runs."""

    def submit(self, message: bytes) -> Future[bytes]:
        """Queue a request. Requests are answered in order; a death fails their futures."""

    def ask_to_stop(self) -> None: ...

    def stop(self, grace: float) -> None:
        """Give the member `grace` seconds to close its env, then end it."""


@dataclass(eq=False)
class Call:
    index: int
    reply: Future[bytes]
    result: Any = None
    answered: bool = False

    @classmethod
    def done(cls, index: int, result: object) -> "Call":
        return cls(index, Future(), result, answered=True)


class Crew:
    def __init__(self, make_host: Callable[[], Host], size: int, timeout: float | None) -> None:
        self._timeout = timeout
        self._hosts: list[Host] = []
        self._finalizer = weakref.finalize(self, _stop_all, self._hosts, os.getpid())
        try:
            for _ in range(size):
                self._hosts.append(make_host())
        except BaseException:
            self.stop()
            raise

    def call(self, index: int, message: bytes) -> Call:
        self.require_running()
        return Call(index, self._hosts[index].submit(message))

    def gather(self, calls: Sequence[Call]) -> list[Any]:
        """The results of all `calls`, in order."""
        self._wait(calls, all)
        return [call.result for call in calls]

    def first(self, calls: Sequence[Call]) -> Call:
        """An answered call. The earliest in `calls` wins a tie, so that nobody starves."""
        self._wait(calls, any)
        return next(call for call in calls if call.answered)

    def stop(self) -> None:
        self._finalizer()

    def require_running(self) -> None:
        if not self._finalizer.alive:
            raise RuntimeError("The pool has been shut down. Make a new one.")

    def _wait(self, calls: Sequence[Call], enough: Callable[[list[bool]], bool]) -> None:
        began = time.monotonic()
        while True:
            for call in calls:
                if not call.answered and call.reply.done():
                    self._read(call)
            if enough([call.answered for call in calls]):
                return
            waiting = [call for call in calls if not call.answered]
            left = None if self._timeout is None else began + self._timeout - time.monotonic()
            if left is not None and left <= 0:
                self._fail(waiting[0].index, f"timed out: no answer in {self._timeout} s")
            replies = [call.reply for call in waiting]
            concurrent.futures.wait(replies, left, concurrent.futures.FIRST_COMPLETED)

    def _read(self, call: Call) -> None:
        if (death := call.reply.exception()) is not None:
            self._fail(call.index, f"died: {death}")
        failure, call.result = pickle.loads(call.reply.result())
        if failure is not None:
            self._fail(call.index, f"raised {failure}")
        call.answered = True

    def _fail(self, index: int, what: str) -> NoReturn:
        self.stop()
        raise CollectorError(f"The pool is shut down, because collector {index} {what}", index)


def _stop_all(hosts: list[Host], owner: int) -> None:
    if os.getpid() != owner:
        return  # A forked child is dropping its copy of the pool.
    deadline = time.monotonic() + _GRACE_SECONDS
    for host in hosts:
        host.ask_to_stop()
    for host in hosts:
        host.stop(max(0.0, deadline - time.monotonic()))
