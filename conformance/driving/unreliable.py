"""A probe that meets with a mishap when the kit says so, wherever the subject runs it."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vecspec.spec.probes.gymnasium_env import LAG_SECONDS, ProbeEnv
from vecspec.spec.probes.mishaps import ALARM, Mishap

STALL_SECONDS = 1.2
"""It outlasts a timeout of the subject's own that is set to a second."""


def here() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


class Orders:
    """Files in a folder, each of which tells one row of one mishap in one kind of call."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._caller = folder, here()

    @contextmanager
    def given(self, row: int, call: str, mishap: Mishap) -> Iterator[list[Mishap]]:
        order, met = self._file(row, call, mishap), list[Mishap]()
        order.touch()
        yield met
        try:
            order.unlink()
        except FileNotFoundError:
            met.append(mishap)

    def take(self, row: int, call: str) -> Mishap | None:
        """The mishap that is due, where it can come about. It is due only once."""
        due = [Mishap.RAISES, Mishap.LAGS, *[Mishap.STALLS] * (here() != self._caller)]
        due += [Mishap.EXITS, Mishap.IS_KILLED] * (os.getpid() != self._caller[0])
        for mishap in due:
            try:
                self._file(row, call, mishap).unlink()
            except FileNotFoundError:
                continue
            return mishap
        return None

    def _file(self, row: int, call: str, mishap: Mishap) -> Path:
        return self._folder / f"{row}-{call}-{mishap.name}"


class UnreliableEnv(ProbeEnv):
    def __init__(self, *arguments: Any, orders: Orders) -> None:
        super().__init__(*arguments)
        self._orders = orders

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._obey("reset")
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._obey("step")
        return super().step(action)

    def close(self) -> None:
        if self.probe_state.calls:  # or it is a spare, which the subject built to read its spaces
            self._obey("close")
        super().close()

    def _obey(self, call: str) -> None:
        match self._orders.take(self.row, call):
            case Mishap.RAISES:
                raise RuntimeError(ALARM)
            case Mishap.LAGS:
                time.sleep(LAG_SECONDS)
            case Mishap.STALLS:
                time.sleep(STALL_SECONDS)
            case Mishap.EXITS:
                os._exit(0)
            case Mishap.IS_KILLED:
                signal.raise_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
