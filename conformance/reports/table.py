"""Lays out a run as a table: a line for each call and a column for each row."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from vecspec.spec import model
from vecspec.spec.compare import describe_stamp
from vecspec.spec.model import RowResult
from vecspec.spec.probes.counters import Probe, Quirk, State
from vecspec.spec.probes.gymnasium_env import DECLARED_LIMIT, LAG_SECONDS
from vecspec.spec.probes.layouts import space_of
from vecspec.spec.program import Program
from vecspec.spec.traits import Traits
from vecspec.spec.values import is_set, show
from vecspec.spec.verdicts import Line

Table = tuple[tuple[str, ...], ...]

_MOST_ROWS, _MOST_LINES = 4, 14
_FLAGS = ("terminated", "truncated", "done")


def cell(result: RowResult | None, row: int, state: State | None = None) -> str:
    """What a row returned. `state` names the step where the observation itself does not."""
    if result is None:
        return "-"
    where = describe_stamp(result.observation, row)
    if where is None and state is not None:
        where = f"episode {state.episode}, step {state.step}"
    named = [name for name in _FLAGS if is_set(getattr(result, name))]
    if len(named) > 1 and "done" in named:
        named.remove("done")
    return ", ".join([where or show(result.observation, 28), *named])


def tabulate(lines: Sequence[Line], tick: int | None = None, row: int | None = None) -> Table:
    """A table of at most a screen, with a mark at one call and row."""
    width = max((len(cells) for _, cells in lines), default=0)
    rows = list(range(min(width, _MOST_ROWS)))
    if row is not None and row >= _MOST_ROWS:
        rows[-1] = row
    more = [f"({width} rows in all)"] if width > len(rows) else []
    body: list[tuple[str, ...]] = []
    for index, (label, cells) in enumerate(lines):
        marks = {r: "  <" if (index, r) == (tick, row) else "" for r in rows}
        shown = [cells[r] + marks[r] if r < len(cells) else "" for r in rows]
        mark = "  <" if index == tick and row is None else ""
        body.append((str(index + 1), label + mark, *shown, *[""] * len(more)))
    header = ("", "call", *(f"row {r}" for r in rows), *more)
    kept, table = _worth_showing(lines, row), [header]
    for shows, group in itertools.groupby(range(len(body)), kept.__contains__):
        indices = list(group)
        if shows or len(indices) == 1:
            table += [body[index] for index in indices]
        else:
            table.append(("", f"({len(indices)} more calls)", *[""] * (len(header) - 2)))
    return tuple(table)


def _worth_showing(lines: Sequence[Line], row: int | None) -> set[int]:
    """The first and last calls, and the marked row's latest boundaries with the call after each."""
    every = range(len(lines))
    if len(lines) <= _MOST_LINES:
        return set(every)

    def at_boundary(label: str, cells: Sequence[str]) -> bool:
        told = " ".join(cells if row is None else cells[row : row + 1])
        return "reset" in label or any(flag in told for flag in _FLAGS)

    boundaries = [index for index in every[2:-5] if at_boundary(*lines[index])][-3:]
    return {*every[:2], *every[-5:], *boundaries, *(index + 1 for index in boundaries)}


def modelled(traits: Traits, program: Program) -> list[Line]:
    """The lines that a right subject would give."""
    plain = program.with_probes(observation="stamp")
    return [
        (str(call), [cell(result, row) for row, result in enumerate(results)])
        for call, results in zip(program.calls, model.trace(traits, plain), strict=True)
    ]


_HABITS = {
    Quirk.REUSES_ARRAYS: "write every observation into the same arrays",
    Quirk.REUSES_INFO: "refill one info dict",
    Quirk.ARRAY_LIKES: "return lists and array-likes",
    Quirk.REVERSED_KEYS: "give and get their dicts in reverse key order",
    Quirk.STRIDED: "give and get arrays that are not contiguous",
    Quirk.MIXED_SCALARS: "return rewards and flags of different types",
    Quirk.MIXED_INFOS: "give one info key in different numeric types",
    Quirk.SPARSE_INFOS: "give nested info keys that come and go",
    Quirk.SPARSE_REWARDS: "pay 0 at most steps",
    Quirk.EXTREME_REWARDS: "pay very large and very small rewards",
    Quirk.NON_FINITE_REWARDS: "pay infinite and NaN rewards",
    Quirk.WILD_ACTIONS: "are given actions beyond the bounds of their space",
    Quirk.STRAGGLES: "answer late in row 0",
    Quirk.LAGS: f"take {LAG_SECONDS} s for each reset, and for each step of the first episode",
    Quirk.KEEPS_ACTIONS: "keep each action as they get it, and read it again in later steps",
    Quirk.CONSUMES_OPTIONS: "take the entries out of the options that they get",
    Quirk.REUSES_INFO_VALUES: "update the arrays, lists and dicts inside their info in place",
    Quirk.UNDERSCORE_INFOS: "give info keys that begin with an underscore",
    Quirk.RAGGED_INFOS: "give info arrays whose length varies",
    Quirk.DECLARES_LIMIT: f"declare max_episode_steps={DECLARED_LIMIT}, and set their own flags",
}


def describe_probes(program: Program, plain: Probe) -> str:
    """What a table of calls does not show about the probes, as sentences to append."""
    told = []
    for quirk in program.quirks:
        rows = [row for row, probe in enumerate(program.probes) if quirk in probe.quirks]
        whose = "" if len(rows) == program.width else f" of the rows {rows}"
        told.append(f"The probes{whose} {_HABITS[quirk]}.")
    if size := program.probes[0].reward_size:
        told.append(f"The probes pay vectors of {size} rewards.")
    for name in ("observation", "action"):
        layouts = [getattr(probe, name) for probe in program.probes]
        if any(layout != getattr(plain, name) for layout in layouts):
            spaces = dict.fromkeys(" ".join(str(space_of(layout)).split()) for layout in layouts)
            told.append(f"The probes' {name} space is {' or '.join(spaces)}.")
    return "".join(f" {sentence}" for sentence in told)
