"""Runs a pool's member in a fresh interpreter on this machine."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from multiprocessing.connection import Connection, Pipe

_POLL_SECONDS = 0.1
_ORPHAN_GRACE_SECONDS = 2.0
_ENTRY = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    f"from {__name__} import serve; serve(*map(int, sys.argv[2:]))"
)


class ProcessHost:
    """The caller's end. A thread does the talking, so an interrupt never cuts a message in two."""

    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            # A group of its own keeps Ctrl-C from the member, and lets its env's workers be ended.
            self._process = subprocess.Popen(
                [
                    *(sys.executable, "-P", "-c", _ENTRY, json.dumps([str(p) for p in sys.path])),
                    *(str(theirs.fileno()), str(os.getpid())),
                ],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        self._calls: queue.SimpleQueue[tuple[bytes, Future[bytes]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._talk, name="vecspec-pool", daemon=True)
        self._thread.start()

    def submit(self, message: bytes) -> Future[bytes]:
        reply: Future[bytes] = Future()
        self._calls.put((message, reply))
        return reply

    def ask_to_stop(self) -> None:
        self._calls.put(None)
        self._process.terminate()

    def stop(self, grace: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        if self._thread is not threading.current_thread():
            self._thread.join(1.0)

    def _talk(self) -> None:
        with self._connection:
            for message, reply in iter(self._calls.get, None):
                try:
                    reply.set_result(self._call(message))
                except (EOFError, OSError):
                    reply.set_exception(RuntimeError(self._cause_of_death()))

    def _call(self, message: bytes) -> bytes:
        if self._process.poll() is not None:
            raise EOFError
        self._connection.send_bytes(message)
        # An env that forks keeps the connection open after the member has died.
        while not self._connection.poll(_POLL_SECONDS):
            if self._process.poll() is not None:
                raise EOFError
        return self._connection.recv_bytes()

    def _cause_of_death(self) -> str:
        code = self._process.wait()
        if code >= 0:
            return f"its process exited with exit code {code}"
        names = {number.value: number.name for number in signal.Signals}
        return f"its process was killed by {names.get(-code, f'signal {-code}')}"


def serve(descriptor: int, parent: int) -> None:
    """The member's end: answer until the pool sends SIGTERM, or the caller is gone."""
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    from vecspec.reference.loops.pool_member import Member

    member = Member()
    signal.signal(signal.SIGTERM, _unwind)
    try:
        with Connection(descriptor) as connection, contextlib.suppress(EOFError, ConnectionError):
            while True:
                connection.send_bytes(member.answer(connection.recv_bytes()))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        member.shutdown()


def _unwind(number: int, frame: object) -> None:
    raise SystemExit(128 + number)


def _end_with(parent: int) -> None:
    """A member that is busy, or hangs, does not notice that its connection has closed."""
    while os.getppid() == parent:
        time.sleep(5 * _POLL_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_ORPHAN_GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)
