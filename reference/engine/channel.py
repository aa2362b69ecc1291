"""Messages between the caller and one worker, over a pair of pipes.

A pipe orders memory: what was written to the buffers before `send` is there after `receive`.
It also reports a dead peer, and costs nothing while idle.
"""

from __future__ import annotations

import os
import select
import struct
from time import perf_counter

HEADER = struct.Struct("<Q")
# In a stream, a request begins with the row that it is for.
ADDRESS = struct.Struct("<q")
_SPIN_SECONDS, _LONGEST_SPIN, _SPIN_PER_WORK = 2e-3, 20e-3, 4
_LONGEST_REST = 256
# A yield takes about as long as these looks, and a message that comes during it has to wait.
_LOOKS = range(16)


class Channel:
    """One end."""

    def __init__(self, incoming: int, outgoing: int, *, spin: bool) -> None:
        self.descriptors = self._incoming, self._outgoing = incoming, outgoing
        poller = select.poll()
        poller.register(incoming, select.POLLIN)
        self._poll = poller.poll
        self._spin = spin
        self._rest = 0
        self._next_rest = 0

    def send(self, payload: bytes) -> None:
        """May raise BrokenPipeError if the peer has gone."""
        framed = HEADER.pack(len(payload)) + payload
        sent = os.write(self._outgoing, framed)
        while sent < len(framed):
            sent += os.write(self._outgoing, memoryview(framed)[sent:])

    def ready(self) -> bool:
        """Look for a message. Once this, `spin` or `wait` says yes, `receive` must follow."""
        return bool(self._poll(0))

    def spin(self, worked: float = 0) -> bool:
        """Watch briefly for a message, which spares the cost of sleeping and being woken.

        `worked` is the time that this process has just spent on its own rows.
        A spin that fails was wasted, so each failure in a row doubles the waits that go without.
        """
        if self.ready():
            return True
        if not self._spin:
            return False
        if self._rest:
            self._rest -= 1
            return False
        if self._watch(_SPIN_SECONDS) or self._outwait(worked):
            self._next_rest //= 2
            return True
        self._rest = self._next_rest
        self._next_rest = min(2 * self._next_rest + 1, _LONGEST_REST)
        return False

    def _outwait(self, worked: float) -> bool:
        """Watch on while the peer does its share of long work, which may end that much later."""
        for _ in range(1, int(min(_SPIN_PER_WORK * worked, _LONGEST_SPIN) / _SPIN_SECONDS)):
            if not self._peer_works():
                break
            if self._watch(_SPIN_SECONDS):
                return True
        return False

    def _peer_works(self) -> bool:
        """Whether the peer is known to be busy with the same step, and not with a policy."""
        return False

    def _watch(self, seconds: float) -> bool:
        """Yield the core between looks, since the peer may be waiting for that very core.

        If another program takes it for the rest of the time, that counts as a failure.
        """
        ready, end = self.ready, perf_counter() + seconds
        while True:
            os.sched_yield()
            if perf_counter() >= end:
                return False
            for _ in _LOOKS:
                if ready():
                    return True

    def wait(self, seconds: float) -> bool:
        """Sleep until there is a message or the peer has gone, for at most `seconds`."""
        return bool(self._poll(max(seconds, 0) * 1000))

    def receive(self) -> bytes | bytearray:
        """Read the message. Raises EOFError if the peer has gone."""
        return self._read(*HEADER.unpack(self._read(HEADER.size)))

    def _read(self, size: int) -> bytearray:
        """Read no further, since the next message may be there already."""
        payload, filled = bytearray(size), 0
        while filled < size:
            count = os.readv(self._incoming, [memoryview(payload)[filled:]])
            if not count:
                raise EOFError
            filled += count
        return payload

    def reply_owed(self) -> bool | None:
        """After an interrupted `send` or `receive`: is a reply due? None if that is unknown."""
        return None

    def close(self) -> None:
        os.close(self._incoming)
        os.close(self._outgoing)
