"""Witness programs that several clauses share."""

from __future__ import annotations

import itertools
from typing import Any

from vecspec.spec.probes.counters import ENDLESS, Ending, Probe, Quirk
from vecspec.spec.probes.layouts import Layout
from vecspec.spec.program import Call, Program, Reset, Step, counters, program, steps

EVERY_ENDING = (Ending.TERMINATED, Ending.TRUNCATED, Ending.BOTH)
LIVE = counters(*[ENDLESS] * 3)
OBJECTIVES = 3
"""The entries of a reward that is a vector, unless the subject has a number of its own."""
LONGEST_LIMIT = 30_000
"""The most steps of a sub-env that the kit takes to reach a declared time limit."""


def boundaries(**shared: Any) -> Program:
    """Rows that end apart, in pairs and all at once, for several episodes each."""
    return program(counters(2, (3, 1, 2), (2, 4), (4, 1), **shared), *steps(14))


def in_lockstep(**shared: Any) -> Program:
    """Rows that always end together."""
    return program(counters(2, 2, 2, **shared), *steps(10))


CROSSINGS = (boundaries(), in_lockstep())


def short_tour(**shared: Any) -> Program:
    """Every kind of call and boundary once, for trying many kinds of probe."""
    calls = (*steps(3), Reset(rows=(1,)), *steps(3), Reset(), Step())
    return program(counters(2, 5, (1, 2, 3), **shared), *calls)


def on_layouts(observation: Layout = "stamp", action: Layout = "control", **shared: Any) -> Program:
    return short_tour(observation=observation, action=action, **shared)


def wild_actions() -> Program:
    return program(counters(5, 2, quirks=(Quirk.WILD_ACTIONS,)), *steps(3))


def interleavings() -> Program:
    """Every order of three kinds of call, on rows at every stage inside and outside the masks."""
    kinds: tuple[Call, ...] = (
        Step(),
        Reset(rows=(0, 1, 2)),
        Reset(seed=40, rows=(3, 4, 5)),
        Reset(),
    )
    orders = itertools.product(kinds, repeat=3)
    # The steps between two orders vary in number, so that the rows meet each at other stages.
    calls = (call for n, order in enumerate(orders) for call in (*order, *steps(1 + n % 3)))
    return program(counters(1, 2, (3, 1), 1, 2, (3, 1), endings=EVERY_ENDING), *calls)


def tour(width: int) -> Program:
    """Boundaries and resets in the first, a middle and the last row of a batch of any width."""
    last = width - 1
    probes = [
        Probe((2 + (last - row) % 3, 1 + row % 2, 2), EVERY_ENDING[row % 3 :] + EVERY_ENDING[:1])
        for row in range(width)
    ]
    odd, options = tuple(range(1, width, 2)) or (0,), {"level": width}
    return program(
        probes,
        *(*steps(2), Reset(rows=(0,)), *steps(2), Reset(rows=(last,), options=options)),
        *(
            *steps(4),
            Reset(seed=5, rows=odd),
            *steps(2),
            Reset(seed=23, options=options),
            *steps(3),
        ),
    )
