"""A channel whose small messages cross in shared memory, announced by semaphores.

A semaphore orders memory as a pipe does, but enters the kernel only to sleep or to wake a
sleeper. On cheap envs, the system calls of a pipe would cost as much as several rows' steps.
"""

from __future__ import annotations

import ctypes
import sys
import time
from functools import partial

from vecspec.reference.engine import compiled
from vecspec.reference.engine.channel import Channel
from vecspec.reference.engine.memory import CACHE_LINE

# Other systems lack semaphores that live in shared memory, or a timed wait for them.
SUPPORTED = sys.platform == "linux"
_BOX_BYTES = 16384
LINK_BYTES = CACHE_LINE + 2 * _BOX_BYTES

# A box holds a semaphore, and on the next cache line the number and size of its message.
_BODY = CACHE_LINE + 16
_CAPACITY = _BOX_BYTES - _BODY


def link_cursor(link: memoryview) -> memoryview:
    """View the cursor in the memory that one worker shares with the caller alone."""
    return link[:8].cast("q")


def open_channel(
    incoming: int, outgoing: int, link: memoryview, *, caller: bool, spin: bool, mail: bool
) -> Channel:
    """Open one end. The caller's end must be opened first."""
    if not mail:
        return Channel(incoming, outgoing, spin=spin)
    boxes = [link[start:][:_BOX_BYTES] for start in (CACHE_LINE, CACHE_LINE + _BOX_BYTES)]
    if caller:
        for box in boxes:
            if ctypes.CDLL(None, use_errno=True).sem_init(_semaphore(box), 1, 0):
                raise OSError(ctypes.get_errno(), "cannot create a semaphore in the buffers")
        boxes.reverse()
    kind = _CompiledMailbox if compiled.row_loop() == "compiled" else _Mailbox
    return kind(incoming, outgoing, boxes[0], boxes[1], spin=spin)


def _semaphore(box: memoryview) -> object:
    return ctypes.byref(ctypes.c_char.from_buffer(box))


class _Mailbox(Channel):
    """Uses the pipes only for large messages, and to learn that the peer has gone.

    An interrupt can fall between taking the semaphore and reading the message. So messages are
    numbered, and a lost or spare signal can delay one but never stand for one.
    """

    def __init__(
        self, incoming: int, outgoing: int, inbox: memoryview, outbox: memoryview, *, spin: bool
    ) -> None:
        super().__init__(incoming, outgoing, spin=spin)
        # PyDLL keeps the GIL, which a call that cannot block has no reason to release.
        quick, blocking = ctypes.PyDLL(None), ctypes.CDLL(None)
        self._post = partial(quick.sem_post, _semaphore(outbox))
        self._try_wait = partial(quick.sem_trywait, _semaphore(inbox))
        self._timed_wait = partial(blocking.sem_timedwait, _semaphore(inbox))
        self._count_unread = partial(quick.sem_getvalue, _semaphore(outbox))
        self._deadline = (ctypes.c_long * 2)()
        self._inbox, self._outbox = inbox, outbox
        self._header = inbox[CACHE_LINE:_BODY].cast("Q")
        self._sent = outbox[CACHE_LINE:_BODY].cast("Q")
        self._expected = 1
        self._in_pipe = False

    def send(self, payload: bytes) -> None:
        size = len(payload)
        if size > _CAPACITY:
            self._in_pipe = True
        elif size:
            self._outbox[_BODY : _BODY + size] = payload
        self._sent[1] = size
        self._sent[0] += 1
        self._post()
        if size > _CAPACITY:
            super().send(payload)
            self._in_pipe = False

    def ready(self) -> bool:
        return self._header[0] == self._expected and not self._try_wait()

    def _peer_works(self) -> bool:
        # A caller reads the answer only when it has stepped its own rows.
        unread = ctypes.c_int()
        self._count_unread(ctypes.byref(unread))
        return bool(self.reply_owed() or unread.value)

    def wait(self, seconds: float) -> bool:
        was_there = self._header[0] == self._expected
        deadline = self._deadline
        deadline[0], deadline[1] = divmod(time.time_ns() + int(max(seconds, 0) * 1e9), 10**9)
        if not self._timed_wait(deadline):
            return self._header[0] == self._expected
        return was_there or super().wait(0)

    def receive(self) -> bytes | bytearray:
        number, size = self._header[0], self._header[1]
        if number != self._expected:
            raise EOFError
        if size <= _CAPACITY:
            self._expected += 1
            return self._inbox[_BODY : _BODY + size].tobytes() if size else b""
        self._in_pipe = True
        payload = super().receive()
        self._expected += 1
        self._in_pipe = False
        return payload

    def reply_owed(self) -> bool | None:
        return None if self._in_pipe else self._sent[0] == self._expected


class _CompiledMailbox(_Mailbox):
    """Speaks the same protocol, so the peer need not be one."""

    def __init__(
        self, incoming: int, outgoing: int, inbox: memoryview, outbox: memoryview, *, spin: bool
    ) -> None:
        super().__init__(incoming, outgoing, inbox, outbox, spin=spin)
        self._in_parts, self._out_parts = (
            (box[:CACHE_LINE], box[CACHE_LINE:_BODY], box[_BODY:]) for box in (inbox, outbox)
        )

    def send(self, payload: bytes) -> None:
        if not compiled.loop.post(self._out_parts, payload):
            super().send(payload)

    def _watch(self, seconds: float) -> bool:
        return compiled.loop.watch(self._in_parts, self._expected, seconds)
