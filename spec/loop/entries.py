"""What a loop stored: each mapping that it returned, as entries that are placed in its history."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vecspec.spec.loop.history import History, Place, Transition
from vecspec.spec.values import show, snapshot

_NUMBERS = ("rewards", "terminated", "targets", "valid")
ARRAYS = ("observations", "actions", "next_observations", *_NUMBERS)
KEYS = (*ARRAYS, "gamma", "lam")
_STAMP = 6
"""The numbers in a probe's observation."""
_ADVICE = "Turn normalisation, clipping and stacking of observations off for the check"


class Unreadable(Exception):
    """What the loop returned cannot be judged. The message says why."""


@dataclass(frozen=True)
class Columns:
    """A copy of one mapping, with the leading dimensions of its arrays flattened to one."""

    arrays: Mapping[str, NDArray[np.float64]]
    gamma: float | None
    lam: float | None
    ignored: tuple[str, ...]

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.arrays, *(key for key in ("gamma", "lam") if getattr(self, key) is not None))


def read_columns(result: Any) -> Columns:
    if not isinstance(result, Mapping):
        kind = "nothing" if result is None else f"an object of type {type(result).__name__}"
        raise Unreadable(f"the loop returned {kind}. Return or yield a mapping of {_listed(KEYS)}")
    names = list(result.keys())
    given = {
        key: _array(key, result[key]) for key in KEYS if key in names and result[key] is not None
    }
    if "observations" not in given:
        raise Unreadable(f"the loop's result has no 'observations', only {show(names)}")
    if "targets" in given and "gamma" not in given:
        raise Unreadable("the loop's result has 'targets' without 'gamma', their discount factor")
    observations = given["observations"]
    if observations.size and observations.shape[-1:] != (_STAMP,):
        raise Unreadable(
            f"'observations' has shape {list(observations.shape)}, which no probe returned: "
            f"its last dimension should be {_STAMP}. {_ADVICE}"
        )
    leading = observations.shape[:-1] if observations.size else (0,)
    arrays = {key: _flat(key, given[key], leading) for key in ARRAYS if key in given}
    gamma, lam = (_factor(key, given[key]) if key in given else None for key in ("gamma", "lam"))
    return Columns(arrays, gamma, lam, tuple(str(name) for name in names if name not in KEYS))


def _listed(keys: Iterable[str]) -> str:
    return ", ".join(map(repr, keys))


def _array(key: str, given: Any) -> NDArray[np.float64]:
    try:
        return np.array(snapshot(given), np.float64)
    except (TypeError, ValueError) as error:
        raise Unreadable(f"{key!r} in the loop's result is no array of numbers: {error}") from None


def _flat(key: str, array: NDArray[Any], leading: tuple[int, ...]) -> NDArray[Any]:
    count = math.prod(leading)
    if not count and not array.size:
        return array.reshape(0, 1)
    size = array.size // max(count, 1)
    fits = size == 1 if key in _NUMBERS else key == "actions" or size == _STAMP
    if array.shape[: len(leading)] != leading or not fits:
        raise Unreadable(
            f"the leading dimensions of the loop's result differ: {key!r} has shape "
            f"{list(array.shape)}, and 'observations' holds {list(leading)} observations"
        )
    return array.reshape(count, size)


def _factor(key: str, array: NDArray[Any]) -> float:
    distinct = np.unique(array)
    if len(distinct) != 1 or not 0 <= distinct[0] <= 1:
        raise Unreadable(f"{key!r} must be one number from 0 to 1, not {show(array)}")
    return float(distinct[0])


@dataclass(eq=False)
class Entry:
    """One observation that a loop stored, with what it stored beside it."""

    batch: Batch = field(repr=False)
    index: int
    place: Place | None

    @cached_property
    def valid(self) -> bool:
        return "valid" not in self.batch.columns.arrays or bool(self.number("valid"))

    @cached_property
    def step(self) -> Transition:
        """The transition from its observation, for an entry of `Batch.real`."""
        assert self.place and self.place.departure
        return self.place.departure

    @cached_property
    def successor(self) -> Entry | None:
        """The entry of its episode's next step, if the same batch trains on that."""
        return self.batch.of(self.step.end.departure)

    @cached_property
    def reach(self) -> int:
        """How many steps of its episode the batch has in a row, from this one on."""
        return 1 + self.successor.reach if self.successor else 1

    def array(self, key: str) -> NDArray[np.float64]:
        row: NDArray[np.float64] = self.batch.columns.arrays[key][self.index]
        return row

    def number(self, key: str) -> float:
        return float(self.batch.columns.arrays[key].item(self.index))

    def __str__(self) -> str:
        return str(self.step).capitalize()


class Batch:
    """One mapping that a loop returned."""

    def __init__(self, number: int, columns: Columns, history: History) -> None:
        self.number, self.columns, self.history = number, columns, history
        places = map(history.place_of, columns.arrays["observations"])
        self.entries = [Entry(self, index, place) for index, place in enumerate(places)]
        self.trained = [entry for entry in self.entries if entry.valid]
        self._at = {entry.place: entry for entry in (*self.entries, *self.trained[::-1])}
        order = {step: index for index, step in enumerate(history.transitions)}
        real = (entry for entry in self.trained if entry.place and entry.place.departure)
        self.real = sorted(real, key=lambda entry: order[entry.step])
        """The entries that are trained on and stand for a transition, as these happened."""

    def at(self, place: Place | None) -> Entry | None:
        """The entry with this observation, even one that the loss leaves out."""
        return self._at.get(place) if place else None

    def of(self, step: Transition | None) -> Entry | None:
        """The entry with which this transition is trained on."""
        entry = self.at(step.start) if step else None
        return entry if entry and entry.valid else None

    def ends_with(self, step: Transition) -> bool:
        """Whether the row has nothing after this step here, not even a restart."""
        return not (self.at(step.end) or self.of(step.following))


@dataclass(frozen=True)
class Collection:
    """One run of a loop."""

    history: History
    batches: Sequence[Batch]
    steps: int
    """How many steps each batch was to have."""


def collected(history: History, results: Sequence[Columns], steps: int) -> Collection:
    if not history.transitions:
        raise Unreadable("the loop never stepped the env that it was given")
    if not results:
        raise Unreadable("the loop is a generator that yielded no batch")
    batches = [Batch(number, columns, history) for number, columns in enumerate(results, 1)]
    trained = [entry for batch in batches for entry in batch.trained]
    strangers = [entry.array("observations") for entry in trained if entry.place is None]
    # A few are a mistake of the loop, such as a slot that was never written.
    if len(strangers) > len(trained) / 2:
        unused = "Leave the unused part of a buffer out, or mark it with 'valid'"
        raise Unreadable(
            f"{len(strangers)} of the {len(trained)} stored observations are ones that no probe "
            f"returned, such as {show(strangers[0])}. {_ADVICE if np.any(strangers) else unused}"
        )
    return Collection(history, batches, steps)


def shared_keys(runs: Iterable[Collection]) -> tuple[str, ...]:
    first, *others = dict.fromkeys(batch.columns.keys for run in runs for batch in run.batches)
    if others:
        raise Unreadable(f"one batch has {_listed(first)}, and another has {_listed(others[0])}")
    return first
