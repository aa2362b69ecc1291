"""The batches of probes on which a loop is run.

A next-step env spends a step on each restart, and others do not, so only a row's first ending
falls on the same step under every mode. Each case that needs a particular step is a first ending.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from vecspec.spec.probes.counters import Ending, Probe, Quirk

BATCHES = 4
"""How many are taken from a generator."""
LONGEST = 20
"""The most steps of any episode here. It is less than two batches."""

_KINDS = {"T": Ending.TERMINATED, "L": Ending.TRUNCATED, "B": Ending.BOTH}


@dataclass(frozen=True)
class LoopWitness:
    steps: int
    probes: tuple[Probe, ...]


def _rows(*rows: str) -> tuple[Probe, ...]:
    """Each row is a cycle of episodes: a length, and Terminated, at a Limit, or Both.

    The last row often pays 0, as a restart step does.
    """
    cycles = [row.split() for row in rows]
    *others, last = (
        Probe(tuple(int(one[:-1]) for one in cycle), tuple(_KINDS[one[-1]] for one in cycle))
        for cycle in cycles
    )
    return (*others, replace(last, quirks=(Quirk.SPARSE_REWARDS,)))


WITNESSES = (
    # Endings alone and together, on the first step, after one step, and none in a whole batch.
    LoopWitness(
        12,
        _rows(
            "3T 5L 2T",
            "4L 2T 6B",
            "1L 1T 4T 2L",
            "4L 3B 3T",
            "4T 1L 5L",
            "1T 6B 3L 1B",
            f"{LONGEST}L",
            "1B 8T 2L",
        ),
    ),
    # Each kind of ending on a batch's last step, and on the step before it.
    LoopWitness(
        16,
        _rows(
            "16T 1L 3T", "16L 1T 4B", "16B 15L", "16L 16T", "15T 2L", "15L 2T", "15B 7T", "17T 14L"
        ),
    ),
    # Every row ends at once, and on other steps none does.
    LoopWitness(8, _rows("3L 2T 1L 4T", "3L 2T 1T 4L", "3L 2T 1B 4B", "3L 2T 1L 4L")),
)
