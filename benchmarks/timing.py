"""Times contenders in interleaved rounds, so that a change in the machine's load hits them all."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from time import perf_counter, sleep

# Runs for about the given seconds, and returns units of work done per second.
Trial = Callable[[float], float]
_SETTLE_SECONDS = 0.005


def repeating(call: Callable[[], object], units: int) -> Trial:
    """Make a trial of a call that does `units` of work."""

    def trial(seconds: float) -> float:
        calls, began = 0, perf_counter()
        while True:
            call()
            calls += 1
            elapsed = perf_counter() - began
            if elapsed >= seconds:
                return calls * units / elapsed

    return trial


def medians(trials: Mapping[str, Trial], rounds: int, seconds: float) -> dict[str, float]:
    """Return each trial's median rate, after one round that is not counted."""
    rates: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(rounds + 1):
        for name, trial in trials.items():
            sleep(_SETTLE_SECONDS)  # The previous contender's workers may still be spinning.
            rates[name].append(trial(seconds))
    return {name: statistics.median(seen[1:]) for name, seen in rates.items()}
