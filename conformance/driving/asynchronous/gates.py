"""Gates: the kit, and not the machine, decides the order in which probes finish.

While the subject is in a call, a thread opens as many gates as the call needs, one by one. If it
still does not return, more are opened, so the kit never causes a hang. Every order is a right one,
and only the checks on timeouts and slow rows ask whether a call returned with a gate shut.
"""

from __future__ import annotations

import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from vecspec.conformance.driving.asynchronous import gated_env as probe
from vecspec.spec.probes.counters import State
from vecspec.spec.probes.gymnasium_env import Entry

OVERDUE = 4.0
"""The seconds after which a call that has all that it needs is taken to wait for a shut gate."""
PATIENCE, BRIEF = 0.5, 0.02
"""The wait for something that is expected, and the same once it has been in vain."""


class NoGates:
    """A closed subject's rows finish as they like."""

    def __init__(self) -> None:
        self.waiting: set[int] = set()
        self.opened: list[int] = []
        self.broken: set[int] = set()
        self.overran: set[int] | None = None
        self.slows = False

    def tell(self, order: str, rows: Iterable[int]) -> None:
        """Give these probes one of the orders of `gated_env`."""

    def release(self, row: int) -> list[State]:
        """No result of the row is owed any more. Returns the states that it went through."""
        return []

    def finish(self, count: int) -> None:
        time.sleep(BRIEF if count else 0)

    @contextmanager
    def tending(self, needed: int, patience: float | None = None) -> Iterator[None]:
        """Around a call that can return once `needed` rows have finished."""
        yield


class Gates(NoGates):
    def __init__(self, folder: Path, entries: Callable[[], list[Entry]], seed: int) -> None:
        super().__init__()
        self._folder, self._entries, self._draw = folder, entries, random.Random(seed)
        self._shut: list[int] = []
        """In the order in which they are to open."""
        self._finished: set[int] = set()
        self._visited: dict[int, list[State]] = defaultdict(list)
        self._workers: dict[int, str] = {}
        self._patience = dict.fromkeys(("arrive", "finish", "return"), PATIENCE)
        self._slow: int | None = None
        self._returned = threading.Event()

    def tell(self, order: str, rows: Iterable[int]) -> None:
        self._read()
        for row in rows:
            (self._folder / f"{order}-{row}").touch()
            if order == probe.HOLD:
                self._finished.discard(row)
                self._shut.insert(self._draw.randint(0, len(self._shut)), row)

    def release(self, row: int) -> list[State]:
        self._read()
        self._unlock(row)
        self._finished.discard(row)
        return self._visited.pop(row, [])

    def finish(self, count: int) -> None:
        self._returned.clear()
        while (ready := self._at_gates()) and len(self._finished) < count:
            self._open(ready[0])

    @contextmanager
    def tending(self, needed: int, patience: float | None = None) -> Iterator[None]:
        self._returned.clear()
        with ThreadPoolExecutor(1) as thread:
            keeper = thread.submit(self._tend, needed, patience)
            keeper.add_done_callback(self._give_way)
            try:
                yield
            finally:
                self._returned.set()
                keeper.result()

    def _give_way(self, keeper: Future[None]) -> None:
        """An error of the kit's must not look like a hang of the subject's."""
        for row in self._shut if keeper.exception() else ():
            self._unlock(row)

    def _tend(self, needed: int, patience: float | None) -> None:
        while self._shut and not self._returned.is_set():
            if not (ready := self._at_gates()):
                self._until("arrive", lambda: bool(self.waiting), PATIENCE)
                continue
            if self.slows and self._slow is None:
                self._slow = ready[0]  # no row of its worker can have finished yet
            others = [row for row in ready if row != self._slow]
            if len(self._finished) >= needed and not (self.slows and others):
                seconds = OVERDUE if self.slows else patience
                if self._until("return", self._returned.is_set, seconds):
                    return
                if seconds == OVERDUE:
                    self.overran, needed = set(self._finished), len(self._workers) + 1
            self.slows &= bool(others)
            if not self._returned.is_set():
                self._open((others or ready)[0])

    def _at_gates(self) -> list[int]:
        """The rows that wait, once each that can has come: a worker runs one row at a time."""

        def all_there() -> bool:
            taken = {probe.CALLER, *(self._workers[row] for row in self.waiting)}
            return all(self._workers.get(row) in taken for row in self._shut)

        self._until("arrive", all_there)
        return [row for row in self._shut if row in self.waiting]

    def _open(self, row: int) -> None:
        self._unlock(row)
        self.opened.append(row)
        self._until("finish", lambda: row in self._finished)

    def _unlock(self, row: int) -> None:
        (self._folder / f"{probe.HOLD}-{row}").unlink(missing_ok=True)
        self._shut = [other for other in self._shut if other != row]
        self.waiting.discard(row)

    def _until(self, what: str, happened: Callable[[], bool], seconds: float | None = None) -> bool:
        for pause in probe.pauses(seconds or self._patience[what]):
            self._read()
            if happened() or self._returned.wait(pause):
                return True
        if seconds is None:
            self._patience[what] = BRIEF
        return False

    def _read(self) -> None:
        for entry in self._entries():
            event, row = entry.event, entry.state.row
            if event == probe.WAITS and row in self._shut:
                self.waiting.add(row)
            elif event == probe.CALLER:  # a subject with workers may still reset in the caller
                self._workers.setdefault(row, event)
            elif event.startswith(probe.WORKER):
                self._workers[row] = event
            elif event == probe.BROKE:
                self.broken.add(row)
                self._finished.add(row)
            elif event in ("reset", "step"):
                self._visited[row].append(entry.state)
                self._finished.add(row)
