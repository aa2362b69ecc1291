"""One call at a time: what keeps threads, signal handlers and forks from mixing their calls."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import wraps
from threading import RLock, get_ident
from typing import Any, TypeVar, cast
from weakref import WeakSet

_Method = TypeVar("_Method", bound=Callable[..., Any])
_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")
_PARENT = -1


class Turn:
    """Whose turn it is to call an engine. `holder` is the thread whose call is under way."""

    def __init__(self) -> None:
        self.holder: int | None = None
        # Whether a fork of this process would share the buffers, and not get a copy of them.
        self.shared = False
        self._make_locks()
        _TURNS.add(self)

    def _make_locks(self) -> None:
        self.lock, self._queue = RLock(), RLock()
        self._waiting: set[object] = set()

    def take(self, call: Callable[[_Argument], _Result], argument: _Argument) -> _Result:
        """Make a call when its turn comes. One plain argument keeps this cheap."""
        if self.holder or self._waiting:
            return self._queue_for(call, argument)
        with self.lock:
            try:
                self.holder = get_ident()
                return call(argument)
            finally:
                self.holder = None

    def _queue_for(self, call: Callable[[_Argument], _Result], argument: _Argument) -> _Result:
        """While anyone waits all queue, or a thread that steps without a pause would starve it."""
        if self.holder == _PARENT:
            raise RuntimeError(
                f"this env belongs to the process that built it, and process {os.getpid()} is a "
                "fork of that one, which shares its rows. Build another env after the fork"
            )
        if self.holder == get_ident():
            raise RuntimeError(
                "the env was called while another of its calls was under way on the same thread, "
                "as from a signal handler. Set a flag there, and act on it between two calls"
            )
        ticket = object()
        try:
            self._waiting.add(ticket)
            with self._queue, self.lock:
                try:
                    self.holder = get_ident()
                    return call(argument)
                finally:
                    self.holder = None
        finally:
            self._waiting.discard(ticket)

    def after_fork(self) -> None:
        self._make_locks()
        if self.shared:
            self.holder = _PARENT
        elif self.holder != get_ident():
            self.holder = None


def exclusive(method: _Method) -> _Method:
    """Give a method of a face the turn of its `_engine`. It must call no other such method."""

    @wraps(method)
    def guarded(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._engine.turn.take(lambda face: method(face, *args, **kwargs), self)

    return cast(_Method, guarded)


def reaching(method: _Method) -> _Method:
    """As `exclusive`, for a method that only reaches into the rows.

    Where that needs no message, it may interrupt another call, as on a plain list of envs.
    """
    guarded = exclusive(method)

    @wraps(method)
    def reach(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        engine = self._engine
        direct = engine.turn.holder == get_ident() and engine.direct
        return (method if direct else guarded)(self, *args, **kwargs)

    return cast(_Method, reach)


def _after_fork() -> None:
    for turn in _TURNS:
        turn.after_fork()


_TURNS: WeakSet[Turn] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
