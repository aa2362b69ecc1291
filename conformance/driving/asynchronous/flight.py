"""A flight: an instance driven with `send` and `recv`, with the books of what each row is owed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn, cast

import numpy as np

from vecspec.conformance.driving.asynchronous import gated_env
from vecspec.conformance.driving.asynchronous.gates import BRIEF, OVERDUE, NoGates
from vecspec.conformance.driving.asynchronous.histories import Histories
from vecspec.conformance.driving.fitting import fit_call
from vecspec.conformance.driving.instance import Instance, reset_arguments
from vecspec.conformance.driving.reading import contents, rows_of
from vecspec.spec import values
from vecspec.spec.asynchronous import flight as protocols
from vecspec.spec.asynchronous.flight import Astray
from vecspec.spec.blame import Channel
from vecspec.spec.closed.recording import Seen
from vecspec.spec.program import Call, Reset, Step
from vecspec.spec.subject import Asynchronous, Output
from vecspec.spec.traits import Autoreset, Receive, Send
from vecspec.spec.verdicts import Divergence, Line, SubjectRaised


class Flight(protocols.Flight):
    def __init__(
        self,
        instance: Instance,
        histories: Histories,
        gates: NoGates,
        seed: int,
        excused: Collection[Channel] = (),
        blamed: str = "",
    ) -> None:
        self._instance, self._histories, self._gates = instance, histories, gates
        self._seed, self._excused, self._blamed = seed, excused, blamed
        self._subject = cast(Asynchronous, instance.subject)
        self.traits, self.width = instance.rig.profile.traits, len(histories.likes)
        self.length, self.results = histories.length, [0] * self.width
        self.lines: list[Line] = []
        self._asks = self.traits.receive in (Receive.EXACTLY, Receive.AT_LEAST)
        own = self.width if self.traits.send is Send.ALL else self._subject.batch_size
        self.batch_size = None if self._asks else own
        self._owed: dict[int, tuple[Call, int]] = {}
        """For each row in flight, its request and the tick of that."""
        self._returned: list[int] = []
        self._ended: set[int] = set()
        self._kept: list[tuple[int, Output, dict[str, Any]]] = []

    @property
    def in_flight(self) -> list[int]:
        return list(self._owed)

    @property
    def idle(self) -> list[int]:
        if self.traits.send is Send.LAST:
            return [] if self._ended else list(self._returned)
        rows = [row for row in range(self.width) if row not in {*self._owed, *self._ended}]
        return rows if self.traits.send is Send.ANY or len(rows) == self.width else []

    @property
    def waiting(self) -> Collection[int]:
        return self._gates.waiting

    @property
    def overran(self) -> Collection[int] | None:
        return self._gates.overran

    @property
    def broken(self) -> Collection[int]:
        return self._gates.broken

    def begin(self) -> None:
        """A reset and one round, which shows the size of a batch and who runs each row."""
        self._reset(Reset(self._seed))
        self.send()
        self.drain()

    def send(self, rows: Sequence[int] | None = None, overwrite: bool = False) -> None:
        if not (rows := self.idle if rows is None else rows):
            return
        tick = len(self.lines)
        arguments = self._histories.actions(rows, tick), np.array(rows)
        self._owed |= dict.fromkeys(rows, (Step(), tick))
        self._returned = []
        self._gates.tell(gated_env.HOLD, rows)
        needed = self._needed(1) if self.traits.receive is Receive.WITH_SEND else 0
        output = self._call(f"send to {rows}", partial(self._subject.send, *arguments), needed)
        if overwrite:
            values.overwrite(arguments)
            self.lines.append(("overwrite the actions and the ids", []))
        if output is not None:
            self._received(output)

    def recv(self, count: int = 1, timeout: float | None = None) -> None:
        given = [str(count)] * self._asks + [f"timeout={timeout}"] * (timeout is not None)
        call = partial(self._subject.recv, count, timeout)
        waits = (self._needed(count), None) if timeout is None else (0, OVERDUE)
        output = self._call(f"recv({', '.join(given)})", call, *waits)
        if timeout is not None:  # it may return what it has in place of raising
            self._received(output, least=0)
        else:
            most = count if self.traits.receive is Receive.EXACTLY else None
            self._received(output, count if self._asks else 1, most)

    def drain(self) -> None:
        if self.traits.send is Send.LAST:  # the rows of any earlier batch could never be sent
            while self._owed and not self.idle:
                self.recv()
            return
        while self._owed:
            if self.traits.receive is Receive.FIXED:
                self.send(self.idle[: -len(self._owed) % (self.batch_size or 1)])
            self.recv(len(self._owed))

    def finish(self, count: int) -> None:
        self._gates.finish(count)

    def reset(self) -> None:
        self._reset(Reset(None if self.traits.separate_seeding else self._seed))

    def close(self) -> None:
        self._call("close", partial(self._instance.close_under, self._blamed), 0, BRIEF)

    def refusal(self, call: Callable[[], object]) -> BaseException | None:
        try:
            call()
        except SubjectRaised as raised:
            self.lines[-1] = (f"{self.lines[-1][0]}: raised {type(raised.error).__name__}", [])
            return raised.error
        return None

    def misuse(self, rows: Sequence[int], actions: int | None = None) -> None:
        given = [row % self.width for row in [*rows, *rows][: actions or len(rows)]]
        batch = self._histories.actions(given, len(self.lines))
        label = f"send {len(given)} actions to {rows}" if actions else f"send to {rows}"
        self._call(label, partial(self._subject.send, batch, np.array(rows)), 0, BRIEF)

    def step(self) -> None:
        actions = self._histories.actions(range(self.width), len(self.lines))
        self._call("step", partial(self._instance.subject.step, actions), 0, BRIEF)

    def steps_together(self) -> bool:
        return self._instance.subject.traits.lockstep

    @contextmanager
    def slow_row(self) -> Iterator[None]:
        self._gates.slows = True
        yield
        self._gates.slows = False

    def break_row(self, row: int) -> None:
        self._gates.tell(gated_env.BREAK, [row])

    def swell(self) -> None:
        self._gates.tell(gated_env.SWELL, range(self.width))

    def require_values(self) -> None:
        if self._histories.unknown:
            raise self._histories.unknown

    def require(self, holds: object, message: str, channel: Channel = Channel.STEPS) -> None:
        if not holds:
            self.fail(message, channel)

    def fail(
        self, message: str, channel: Channel, row: int | None = None, detail: str = ""
    ) -> NoReturn:
        where = f"At call {len(self.lines)}" + ("" if row is None else f", row {row}")
        told = Divergence(f"{where}: {message}.", row, channel=channel, lines=tuple(self.lines))
        raise Astray(told, detail)

    def _needed(self, count: int) -> int:
        return min(count if self._asks else self.batch_size or self.width, len(self._owed))

    def _call(
        self, label: str, call: Callable[[], Any], needed: int, patience: float | None = None
    ) -> Any:
        try:
            with self._gates.tending(needed, patience), self._instance.guard(label, self._blamed):
                return call()
        finally:
            order, self._gates.opened = self._gates.opened, []
            self.lines.append((f"{label}; {order} finish" if order else label, []))

    def _reset(self, call: Reset) -> None:
        (call,) = fit_call(call, self.traits, self.width)  # type: ignore[assignment]
        assert isinstance(call, Reset)
        tick, rows = len(self.lines), range(self.width) if call.rows is None else call.rows
        reset = partial(self._instance.subject.reset, *reset_arguments(call, self.width).values())
        output = self._call(str(call), reset, 0, BRIEF)
        self._ended -= set(rows)
        self._owed |= dict.fromkeys(rows, (call, tick))
        returned = self._take(output, call.rows)
        if call.rows is None:
            self._returned = returned
            if self._owed and not self._asks:
                self.batch_size = self.batch_size or len(returned)

    def _received(self, output: Output, least: int = 1, most: int | None = None) -> None:
        rows = self._take(output)
        self._returned = rows or self._returned
        wanted = least if least == most else f"at least {least}"
        self.require(
            least <= len(rows) <= (most or self.width), f"{len(rows)} rows came, not {wanted}"
        )
        if not self._asks and self._subject.batch_size is None:
            self.batch_size = max(self.batch_size or 0, len(rows))
        if self._ended:
            self._restart_ended()

    def _restart_ended(self) -> None:
        """Without autoreset. A subject may refuse that until nothing else is in flight."""
        masked = self.traits.partial_reset
        restart = partial(self._reset, Reset(rows=tuple(sorted(self._ended)) if masked else None))
        if not self._owed:
            restart()
        elif masked:
            self.refusal(restart)

    def _take(self, output: Output, chosen: Collection[int] | None = None) -> list[int]:
        """Judge a batch of results, or those of the `chosen` rows, and return its ids."""
        copied = values.snapshot(contents(output))
        ids = np.ravel(copied.get("rows", range(self.width))).astype(int).tolist()
        rows = [row for row in ids if chosen is None or row in chosen]
        self.require(len(set(ids)) == len(ids), f"the ids {ids} are not distinct")
        for row in rows:
            self.require(row in self._owed, f"it returned a result for row {row}, and owed none")
        results, cells = rows_of(copied | {"rows": ids}, self._histories.likes), [""] * self.width
        problems = []
        for row in rows:
            seen, (call, tick) = results[row], self._owed.pop(row)
            assert seen is not None
            compared = self._histories.compare(call, tick, row, seen, self._gates.release(row))
            if row in self._gates.broken:
                problems.append(
                    ("the row raised in its step, yet has a result", Channel.STEPS, row)
                )
            problems += [(text, c, row) for c, text in compared if text and c not in self._excused]
            self.results[row] += 1
            cells[row] = self._histories.cell(seen, row)
            stepped = isinstance(call, Step) and self.traits.autoreset is Autoreset.DISABLED
            if stepped and Seen.of(seen).ended:
                self._ended.add(row)
        self.lines[-1] = (self.lines[-1][0], cells)
        if problems:  # a result under another id explains whatever else is wrong
            self.fail(*min(problems, key=lambda problem: problem[1] is not Channel.STEPS))
        self._check_kept()
        self._kept = [*self._kept[-self.width :], (len(self.lines), output, copied)]
        return rows

    def _check_kept(self) -> None:
        if self.traits.lends_buffers or Channel.KEPT in self._excused:
            return
        for number, output, copied in self._kept:
            problem = values.difference(copied, values.snapshot(contents(output)))
            message = f"what call {number} returned has changed: {problem}"
            self.require(not problem, message, Channel.KEPT)
