"""A probe that waits until the kit lets it go on. Files in one folder tell it what to do."""

from __future__ import annotations

import itertools
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from vecspec.conformance.driving.unreliable import here
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.probes.mishaps import ALARM

HOLD, BREAK, SWELL = "hold", "break", "swell"
WAITS, BROKE, WORKER, CALLER = "waits", "broke", "worker ", "worker caller"
"""Its notes in the journal. The last two say who runs it."""


def pauses(seconds: float = math.inf) -> Iterator[float]:
    """Short ones first. They are counted, not read from a clock, so that load stretches them."""
    pause = 0.0005
    while seconds > 0:
        yield pause
        seconds, pause = seconds - pause, min(pause * 1.3, 0.02)


class GatedEnv(ProbeEnv):
    """On the caller's own thread it never waits, since there it cannot be overtaken."""

    def __init__(self, *arguments: Any, folder: Path, caller: tuple[int, int]) -> None:
        super().__init__(*arguments)
        self._folder, self._caller = folder, caller

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._wait()
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._wait()
        if self._told(BREAK):
            self.record(BROKE)
            raise RuntimeError(ALARM)
        *values, info = super().step(action)
        return *values, {**info, "ballast": np.ones(2**20, np.uint8)} if self._told(SWELL) else info

    def _told(self, order: str) -> bool:
        return (self._folder / f"{order}-{self.row}").exists()

    def _wait(self) -> None:
        if here() == self._caller:
            self.record(CALLER)
            return
        # A pool of threads may give each call to another, so there a row counts as a worker.
        self.record(
            WORKER + (f"row {self.row}" if os.getpid() == self._caller[0] else str(os.getpid()))
        )
        if self._told(HOLD):
            self.record(WAITS)
            for pause in itertools.takewhile(lambda _: self._told(HOLD), pauses()):
                time.sleep(pause)
