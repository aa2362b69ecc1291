"""Times contenders in interleaved rounds, so that a change in the machine's load hits them all."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from time import perf_counter

# Runs for about the given seconds, and returns units of work done per second.
Trial = Callable[[float], float]
# Each contender's rate in each round.
Rounds = dict[str, list[int]]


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


def interleave(trials: Mapping[str, Trial], rounds: int, seconds: float) -> Rounds:
    """Run each trial in turn, `rounds` times, after one round that is not counted."""
    rates: Rounds = {name: [] for name in trials}
    for _ in range(rounds + 1):
        for name, trial in trials.items():
            rates[name].append(round(trial(seconds)))
    return {name: seen[1:] for name, seen in rates.items()}
