"""A run: one instance of a subject on probes, driven call by call and judged as it goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vecspec.conformance.driving.fitting import fit_call
from vecspec.conformance.driving.instance import Instance, reset_arguments
from vecspec.conformance.driving.reading import contents, rows_of
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.reports.table import cell
from vecspec.spec import bench as protocols
from vecspec.spec import model
from vecspec.spec.bench import Record
from vecspec.spec.blame import Channel, Situation, Situations
from vecspec.spec.judge import Judge
from vecspec.spec.model import RowResult
from vecspec.spec.probes import counters as rules
from vecspec.spec.probes.counters import Probe, Quirk, State
from vecspec.spec.probes.gymnasium_env import Entry, Journal, ProbeEnv, restyle
from vecspec.spec.probes.layouts import fill, space_of
from vecspec.spec.program import Call, Overwrite, Program, Reset, Step
from vecspec.spec.subject import HasSpaces, Output, PerRow
from vecspec.spec.values import difference, overwrite, snapshot, stack_rows
from vecspec.spec.verdicts import CONSTRUCTION, Divergence, Line, SubjectRaised

_CLOSELY_WATCHED = 12
"""For this many calls, the last result is checked after each: a flag may change and change back."""


def actions_at(probes: Sequence[Probe], tick: int) -> Any:
    """The actions of call number `tick`, stacked if they can be."""
    rows = [rules.action_for(probe, row, tick) for row, probe in enumerate(probes)]
    if any(probe.action != probes[0].action for probe in probes):
        shapes = {(type(row), np.shape(row), np.asarray(row).dtype) for row in rows}
        if len(shapes) > 1 or not isinstance(rows[0], np.ndarray | np.generic):
            return PerRow(rows)
    return restyle(stack_rows(rows), probes[0].quirks)


class Run(Instance, protocols.Run):
    def __init__(
        self, rig: Rig, probes: tuple[Probe, ...], env_class: Callable[..., Any] = ProbeEnv
    ) -> None:
        super().__init__(rig)
        self.probes, self.width, self.records = probes, len(probes), []
        self._calls: list[Call] = []
        self.judge = Judge(rig.profile.traits, probes, rig.blame)
        self.situations: Situations = (Situation.CONSTRUCTION,)
        self.raised: SubjectRaised | None = None
        self.finished = False
        self._env_class, self._journal = env_class, Journal()
        self._likes = [fill(probe.observation, 0) for probe in probes]
        self._asides: dict[int, list[str]] = {}
        self._failures: dict[int, str] = {}

    def start(self) -> None:
        path, traits = self._journal.path, self.judge.traits
        given = (model.sub_env(traits, probe) for probe in self.probes)
        makers = [partial(self._env_class, probe, row, path) for row, probe in enumerate(given)]
        self.build(self.as_rows(makers), self.blame(*self.situations))
        if traits.wrapper and not traits.tensordict and isinstance(self.subject, HasSpaces):
            with self.guard(f"{CONSTRUCTION} with {len(makers)} rows", self.blamed):
                self._heed_spaces(self.subject)
        self._journal.read()
        self.judge.confirm(Channel.RAISED, self.situations)

    def _heed_spaces(self, subject: HasSpaces) -> None:
        """A wrapper that declares another space for these probes changes their values."""
        declared, first, traits = subject.spaces(), self.probes[0], self.judge.traits
        if declared.single_observation != space_of(first.observation):
            traits = replace(traits, changes_observations=True)
        if declared.single_action != space_of(first.action):
            traits = replace(traits, changes_actions=True)
        self.judge.traits = traits

    def begin(self) -> None:
        for given in (Reset(seed=11), Step()):
            for call in fit_call(given, self.judge.traits, self.width):
                self.play(call)

    def chooses_by_number(self) -> bool:
        return None in self.play(Reset(rows=(0,))).results

    def actions(self, width: int | None = None) -> Any:
        count = len(self.probes)
        probes = [self.probes[row % count] for row in range(count if width is None else width)]
        return actions_at(probes, len(self.records))

    def venture(self, call: Call, blame: str) -> Record | None:
        try:
            return self.play(call, blame)
        except SubjectRaised as raised:
            self.records.append(Record(call, [], [], [], None, {}, []))
            self._failures[len(self.records)] = f": raised {type(raised.error).__name__}"
            return None

    def play(self, call: Call, blame: str = "") -> Record:
        tick = self._place = len(self.records)
        self._calls.append(call)
        if isinstance(call, Overwrite):
            return self._overwrite(call)
        self.situations = self.judge.expect(call, tick)
        output, inputs = self._call(call, tick, blame or self.blame(*self.situations))
        copied = snapshot(contents(output))
        results = rows_of(copied, self._likes)
        visited: list[list[State]] = [[] for _ in self.probes]
        for entry in self.entries():
            if entry.event in ("reset", "step"):
                visited[entry.state.row].append(entry.state)
        self.judge.take(call, tick, results, visited)
        self.judge.confirm(Channel.RAISED, self.situations)
        self.records.append(
            Record(call, results, visited, list(self.judge.states), output, copied, inputs)
        )
        if tick < _CLOSELY_WATCHED:
            self.check_kept(self.records[-2:-1])
        return self.records[-1]

    def _call(self, call: Call, tick: int, blamed: str) -> tuple[Output, list[Any]]:
        method: Callable[..., Output]
        if isinstance(call, Reset):
            arguments = reset_arguments(call, len(self.probes))
            method, channel = self.subject.reset, Channel.RESET_ARGUMENTS
        else:
            arguments = {"actions": self.actions()}
            method, channel = self.subject.step, Channel.ACTIONS_GIVEN
        output, changes = self.call(str(call), method, arguments, blamed)
        for change in filter(None, changes):
            self.judge.note(Divergence(change, None, tick, channel))
        self.judge.confirm(channel)
        return output, list(arguments.values())

    def _overwrite(self, call: Call) -> Record:
        self.check_kept(self.records)
        if self.records and (last := self.records[-1]).output is not None:
            overwrite([*contents(last.output).values(), *last.inputs])
            last.output = None
        self.records.append(Record(call, [], [], [], None, {}, []))
        return self.records[-1]

    def check_kept(self, records: list[Record]) -> None:
        if self.judge.traits.lends_buffers or Channel.KEPT in self.judge.divergences:
            return
        if Quirk.REUSES_ARRAYS in self.probes[0].quirks and (
            Channel.FINAL_OBSERVATION in self.judge.divergences
        ):
            return  # that final observation is the sub-env's own array, so it goes on changing
        for record in records:
            if record.output is None:
                continue
            for name, value in contents(record.output).items():
                if problem := difference(record.copied[name], snapshot(value)):
                    number = next(i for i, r in enumerate(self.records, 1) if r is record)
                    what = "values" if name == "raw" else name.replace("_", " ")
                    message = f"the {what} that call {number} returned have changed: {problem}"
                    self.judge.note(Divergence(message, None, len(self.records) - 1, Channel.KEPT))
                    return
            self.judge.confirm(Channel.KEPT)

    def read(self, output: Output, width: int) -> list[RowResult]:
        return [row for row in rows_of(snapshot(contents(output)), [None] * width) if row]

    def entries(self) -> list[Entry]:
        return self._journal.read()

    def attempt(
        self, label: str, call: Callable[[], object], blame: str = ""
    ) -> BaseException | None:
        error = super().attempt(label, call, blame)
        outcome = "returned" if error is None else f"raised {type(error).__name__}"
        self._asides.setdefault(len(self.records), []).append(f"{label}: {outcome}")
        return error

    def close(self) -> None:
        self.situations = (Situation.CLOSE,)
        self._place = len(self.records)
        super().close()
        self.judge.confirm(Channel.RAISED, self.situations)

    def discard(self, orderly: bool = False) -> None:
        self._place = len(self.records)
        super().discard(orderly)
        self._journal.discard()

    def lines(self, calls: int | None = None) -> list[Line]:
        """Of all calls, or of the first so many: for a wide batch, each line is costly."""
        lines: list[Line] = [(aside, []) for aside in self._asides.get(0, ())]
        for number, record in enumerate(self.records[:calls], 1):
            states = [
                (visited or [state])[-1]
                for visited, state in zip(record.visited, record.states, strict=True)
            ]
            rows = zip(record.results, states, strict=True)
            label = f"{record.call}{self._failures.get(number, '')}"
            lines.append((label, [cell(seen, s.row, s) for seen, s in rows]))
            lines += [(aside, []) for aside in self._asides.get(number, ())]
        return lines

    def program(self) -> Program:
        return Program(self.probes, tuple(self._calls))
