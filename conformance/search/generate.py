"""Generates programs with Hypothesis. The same seed gives the same programs.

Hypothesis mixes the constants of all imported source files into its draws, but for integers under
100. So every choice here is among fewer than that, and the seed alone decides it.
"""

from __future__ import annotations

import tempfile
from typing import Any

import hypothesis
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir

from vecspec.spec.probes.counters import Ending, Probe, Quirk
from vecspec.spec.probes.layouts import LEAVES
from vecspec.spec.program import Call, Program, Reset, Step

# The other quirks and leaves are left to witnesses: they are slow, may rightly be refused, or do
# not combine, as a list cannot hold the limits of every dtype.
_QUIRKS = [
    *(Quirk.REUSES_ARRAYS, Quirk.REUSES_INFO, Quirk.REVERSED_KEYS, Quirk.STRIDED),
    *(Quirk.MIXED_SCALARS, Quirk.MIXED_INFOS, Quirk.SPARSE_INFOS, Quirk.SPARSE_REWARDS),
]
_LEAVES = [name for name in LEAVES if name not in ("text", "longdouble", "screen", "positive")]
_OPTIONS = [None, None, {"level": 1}, {"level": 2, "goal": {"x": 0.5}}]
_SEEDS = [None, None, None, 0, 1, 42, 2**31 - 100]

_layouts = st.recursive(
    st.sampled_from(_LEAVES),
    lambda inner: (
        st.dictionaries(st.sampled_from(["z", "a", "goal", "B"]), inner, min_size=1, max_size=3)
        | st.lists(inner, min_size=1, max_size=3)
    ),
    max_leaves=4,
).filter(lambda layout: layout != "empty")  # on its own it says nothing of where a row is


def _cycle(values: list[Any]) -> st.SearchStrategy[tuple[Any, ...]]:
    return st.lists(st.sampled_from(values), min_size=1, max_size=3).map(tuple)


def _sometimes(draw: st.DrawFn, unusual: st.SearchStrategy[Any], usual: Any) -> Any:
    return draw(unusual) if draw(st.sampled_from([False, False, True])) else usual


@st.composite
def _calls(draw: st.DrawFn, width: int) -> list[Call]:
    """A few steps, and then a reset of some kind."""
    kind = draw(st.sampled_from(["masked", "masked", "full"]))
    rows = tuple(row for row in range(width) if draw(st.booleans())) if kind == "masked" else None
    seed: Any = draw(st.sampled_from([*_SEEDS, tuple(range(50 + 7 * width, 50, -7))]))
    # An empty mask is a clause of its own, and a refusal would end the program early.
    reset = Reset(seed, (width - 1,) if rows == () else rows, draw(st.sampled_from(_OPTIONS)))
    return [*[Step()] * draw(st.sampled_from([2, 1, 0, 3, 4, 7])), reset]


@st.composite
def programs(draw: st.DrawFn, widest: int) -> Program:
    width = draw(st.sampled_from([3, 2, 1, *range(4, widest + 1)]))
    shared = {
        "observation": _sometimes(draw, _layouts, "stamp"),
        "action": _sometimes(draw, _layouts, "control"),
        "quirks": _sometimes(draw, st.sampled_from(_QUIRKS).map(lambda quirk: (quirk,)), ()),
    }
    lengths, endings = _cycle([2, 1, 3, 4, 6, 11]), _cycle(list(Ending))
    probes = [Probe(draw(lengths), draw(endings), **shared) for _ in range(width)]
    phases = draw(st.lists(_calls(width), min_size=4, max_size=8))
    first = Reset(seed=draw(st.sampled_from(_SEEDS[::-1])))
    return Program(tuple(probes), (first, *(c for phase in phases for c in phase), *[Step()] * 3))


def generate(seed: int, count: int, widest: int) -> list[Program]:
    drawn: list[Program] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count,
        derandomize=False,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(programs(widest))
    def collect(program: Program) -> None:
        drawn.append(program)

    with tempfile.TemporaryDirectory() as folder:  # or Hypothesis litters the user's directory
        set_hypothesis_home_dir(folder)
        try:
            collect()
        finally:
            set_hypothesis_home_dir(None)
    return drawn
