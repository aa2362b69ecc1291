"""What each row must return: by the model for probes, and by another run for a closed subject."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

import numpy as np

from vecspec.conformance.driving.closed.session import Session
from vecspec.conformance.driving.run import Run
from vecspec.conformance.reports.table import cell
from vecspec.spec.blame import Channel
from vecspec.spec.closed.differences import RESULTS, row_difference
from vecspec.spec.closed.recording import Seen
from vecspec.spec.compare import Comparisons, describe_stamp
from vecspec.spec.model import RowResult
from vecspec.spec.probes import counters as rules
from vecspec.spec.probes.counters import State
from vecspec.spec.probes.layouts import fill
from vecspec.spec.program import Call, Reset
from vecspec.spec.values import stack_rows
from vecspec.spec.verdicts import NotExercised

_OF_THE_RESET = {Channel.SEED, Channel.RESEED, Channel.OPTIONS, Channel.STALE_OPTIONS}
"""What a reset passes on is for the other contracts to judge."""


class Histories(Protocol):
    likes: Sequence[Any]
    length: int
    unknown: NotExercised | None
    """Why values cannot be judged, if they cannot."""

    def actions(self, rows: Sequence[int], tick: int) -> Any: ...

    def compare(
        self, call: Call, tick: int, row: int, seen: RowResult, visited: list[State]
    ) -> Comparisons:
        """Judge a row's result of the request that was made at call number `tick`."""

    def cell(self, seen: RowResult, row: int) -> str: ...


class Modelled:
    unknown: NotExercised | None = None

    def __init__(self, run: Run) -> None:
        self._probes, self._judge = run.probes, run.judge
        self.length = max(4, 32 // run.width)
        self.likes: Sequence[Any] = [fill(probe.observation, 0) for probe in run.probes]

    def actions(self, rows: Sequence[int], tick: int) -> Any:
        return stack_rows([rules.action_for(self._probes[row], row, tick) for row in rows])

    def compare(
        self, call: Call, tick: int, row: int, seen: RowResult, visited: list[State]
    ) -> Comparisons:
        stamp = describe_stamp(seen.observation, row) or ""
        if stamp.startswith("row") and not self._judge.traits.changes_observations:
            yield Channel.STEPS, f"the result under its id is {stamp}"
        if isinstance(call, Reset) and len(visited) > 1:  # a step in flight may have run or not
            self._judge.states[row], visited = visited[-2], visited[-1:]
        for channel, problem in self._judge.compare_row(call, tick, row, seen, visited):
            if not (isinstance(call, Reset) and channel in _OF_THE_RESET):
                yield channel, problem

    def cell(self, seen: RowResult, row: int) -> str:
        return cell(seen, row, self._judge.states[row])


class Recorded:
    """`expected` holds each row's results in the other run, and `action(row, n)` gave the n-th."""

    def __init__(
        self,
        session: Session,
        action: Callable[[int, int], Any],
        length: int,
        expected: Sequence[Sequence[Seen]] = (),
        tolerance: float = 0.0,
        channels: Collection[Channel] = RESULTS,
        unknown: NotExercised | None = None,
    ) -> None:
        self._batch, self._action = session.batch, action
        self._tolerance, self._channels = tolerance, channels
        self._expected = list(expected) or [()] * session.width
        self.likes: Sequence[Any] = [session.outline.like] * session.width
        self.length, self.unknown = length, unknown
        self.seen: list[list[Seen]] = [[] for _ in range(session.width)]

    def actions(self, rows: Sequence[int], tick: int) -> Any:
        return self._batch(self._action(row, len(self.seen[row])) for row in rows)

    def compare(
        self, call: Call, tick: int, row: int, seen: RowResult, visited: list[State]
    ) -> Comparisons:
        got, history = Seen.of(seen), self.seen[row]
        if isinstance(call, Reset) and call.seed is not None:
            history.clear()
        elif isinstance(call, Reset) and history:
            # An unseeded start cannot be foreseen. By chance it equals no step, unless in integers.
            old = self._expected[row]
            if (got.point % 1).any() and self._is_next(row, got) and not self._same(old[0], got):
                yield Channel.STEPS, "the reset returned the result of the step before it"
            self._expected[row] = ()
        history.append(got)
        pairs = ((0, *pair) for pair in zip(self._expected[row], history, strict=False))
        if found := row_difference(pairs, row, self._tolerance, self._channels):
            owners = [r for r in range(len(self.seen)) if r != row and self._is_near(r, got)]
            if owners and found.channel is Channel.OBSERVATION and (got.point % 1).any():
                yield Channel.STEPS, f"the result under its id is row {owners[0]}'s"
            yield found.channel, f"in its result number {len(history)}, {found}"

    def cell(self, seen: RowResult, row: int) -> str:
        return str(self.seen[row][-1]) if self.seen[row] else ""

    def _is_next(self, row: int, got: Seen) -> bool:
        return any(self._same(one, got) for one in self._expected[row][len(self.seen[row]) :][:1])

    def _is_near(self, row: int, got: Seen) -> bool:
        """Whether it is the row's next result or its last, which this batch may have held."""
        taken = self.seen[row][-1:]
        return self._is_next(row, got) or any(self._same(one, got) for one in taken)

    def _same(self, expected: Seen, got: Seen) -> bool:
        return np.array_equal(expected.point, got.point)
