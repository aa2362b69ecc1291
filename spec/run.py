"""A run: one instance of a subject on probes, driven call by call and judged as it goes."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from vecspec.spec import probe as rules
from vecspec.spec.batches import stack_rows
from vecspec.spec.clause import owner
from vecspec.spec.finding import CONSTRUCTION
from vecspec.spec.judge import Judge, Slip
from vecspec.spec.layouts import fill, space_of
from vecspec.spec.model import RowResult
from vecspec.spec.probe import Probe, Quirk, State
from vecspec.spec.probe_env import Entry, Journal, ProbeEnv, restyle
from vecspec.spec.program import Call, Overwrite, Program, Reset
from vecspec.spec.reading import contents, rows_of
from vecspec.spec.rig import Rig, abandon
from vecspec.spec.situations import Situations
from vecspec.spec.subject import HasSpaces, Output, PerRow, Subject, watcher
from vecspec.spec.table import Line, cell
from vecspec.spec.topics import Channel, Situation
from vecspec.spec.trees import difference, overwrite, snapshot

_CLOSELY_WATCHED = 12
"""For this many calls, the last result is checked after each: a flag may change and change back."""


@dataclass
class Record:
    """One call, and what came of it."""

    call: Call
    results: list[RowResult | None]
    visited: list[list[State]]
    """The states that each sub-env went through, by its own account."""
    states: list[State]
    output: Output | None
    copied: dict[str, Any]
    """The output's contents, as they were when the call returned."""
    inputs: list[Any]


class Run:
    subject: Subject

    def __init__(
        self, rig: Rig, probes: tuple[Probe, ...], env_class: Callable[..., Any] = ProbeEnv
    ) -> None:
        self.rig, self.probes = rig, probes
        self.records: list[Record] = []
        self.judge = Judge(rig.profile.traits, probes)
        self.situations: Situations = (Situation.CONSTRUCTION,)
        """Those of the latest call."""
        self._env_class, self._journal = env_class, Journal()
        self._likes = [fill(probe.observation, 0) for probe in probes]
        self._asides: dict[int, list[str]] = {}
        self._open = False

    def start(self) -> None:
        path = self._journal.path
        makers: list[Any] = [
            partial(self._env_class, probe, r, path) for r, probe in enumerate(self.probes)
        ]
        if self.rig.source.takes == "td_env_fns":
            from vecspec.spec.tensordict.rows import as_tensordict_rows

            makers = as_tensordict_rows(makers)
        with self.rig.calling(f"{CONSTRUCTION} with {len(makers)} rows", -1, self._blame()):
            self.subject = self.rig.source.build(makers)
            self._open = True
            traits = self.judge.traits
            if traits.wrapper and not traits.tensordict and isinstance(self.subject, HasSpaces):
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

    def actions(self, width: int | None = None) -> Any:
        """The next call's actions, for the whole batch or for another number of rows."""
        count = len(self.probes)
        probes = [self.probes[row % count] for row in range(count if width is None else width)]
        rows = [rules.action_for(probe, r, len(self.records)) for r, probe in enumerate(probes)]
        if any(probe.action != probes[0].action for probe in probes):
            shapes = {(type(row), np.shape(row), np.asarray(row).dtype) for row in rows}
            if len(shapes) > 1 or not isinstance(rows[0], np.ndarray | np.generic):
                return PerRow(rows)
        return restyle(stack_rows(rows), probes[0].quirks)

    def play(self, call: Call) -> Record:
        """Make the next call. Raises `SubjectRaised` if the subject does."""
        tick = len(self.records)
        if isinstance(call, Overwrite):
            return self._overwrite(call)
        self.situations = self.judge.expect(call, tick)
        output, inputs = self._call(call, tick)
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

    def _call(self, call: Call, tick: int) -> tuple[Output, list[Any]]:
        arguments: dict[str, Any]
        if isinstance(call, Reset):
            seed = list(call.seed) if isinstance(call.seed, tuple) else call.seed
            mask = None if call.rows is None else np.isin(range(len(self.probes)), call.rows)
            arguments = {"seed": seed, "mask": mask, "options": copy.deepcopy(call.options)}
            method, channel = self.subject.reset, Channel.RESET_ARGUMENTS
        else:
            arguments = {"actions": self.actions()}
            method, channel = self.subject.step, Channel.ACTIONS_GIVEN  # type: ignore[assignment]
        watched = [(name, value, snapshot(value)) for name, value in arguments.items()]
        token = watcher.set(lambda value: watched.append(("argument", value, snapshot(value))))
        try:
            with self.rig.calling(str(call), tick, self._blame()):
                output = method(*arguments.values())
        finally:
            watcher.reset(token)
        for name, value, before in watched:
            after = snapshot(value)
            if problem := difference(before, _kept(before, after, self.judge.traits.adds_to_input)):
                message = f"the call changed the caller's {name}: {problem}"
                self.judge.note(Slip(channel, (), tick, None, message))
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
        """Note a returned value that is no longer what it was."""
        if self.judge.traits.lends_buffers or Channel.KEPT in self.judge.slips:
            return
        if Quirk.REUSES_ARRAYS in self.probes[0].quirks and (
            Channel.FINAL_OBSERVATION in self.judge.slips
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
                    self.judge.note(Slip(Channel.KEPT, (), len(self.records) - 1, None, message))
                    return
            self.judge.confirm(Channel.KEPT)

    def entries(self) -> list[Entry]:
        """What the sub-envs have recorded since this was last asked."""
        return self._journal.read()

    def attempt(
        self, label: str, call: Callable[[], object], blame: str = ""
    ) -> BaseException | None:
        """Make a call outside any program, which the subject may refuse; return what it raised."""
        error = self.rig.attempt(label, call, blame)
        outcome = "returned" if error is None else f"raised {type(error).__name__}"
        self._asides.setdefault(len(self.records), []).append(f"{label}: {outcome}")
        return error

    def close(self) -> None:
        self._open, self.situations = False, (Situation.CLOSE,)
        with self.rig.calling("close", len(self.records), self._blame()):
            self.subject.close()
        self.judge.confirm(Channel.RAISED, self.situations)

    def discard(self) -> None:
        """Release an instance that was not closed, in whatever state it is."""
        if self._open and self._blame(Situation.CLOSE) not in self.rig.avoid:
            self.rig.monitor.calling("close", len(self.records), self._blame(Situation.CLOSE))
            abandon(self.subject)
            self.rig.monitor.calling("", -1, "")
        self._open = False
        self._journal.discard()

    def lines(self) -> list[Line]:
        lines: list[Line] = [(aside, []) for aside in self._asides.get(0, ())]
        for number, record in enumerate(self.records, 1):
            states = [
                (visited or [state])[-1]
                for visited, state in zip(record.visited, record.states, strict=True)
            ]
            rows = zip(record.results, states, strict=True)
            lines.append((str(record.call), [cell(seen, s.row, s) for seen, s in rows]))
            lines += [(aside, []) for aside in self._asides.get(number, ())]
        return lines

    def program(self, *further: Call) -> Program:
        return Program(self.probes, (*(record.call for record in self.records), *further))

    def _blame(self, situation: Situation | None = None) -> str:
        return owner((situation,) if situation else self.situations, Channel.RAISED)


def _kept(before: Any, after: Any, may_add: bool) -> Any:
    """`after`, without the keys that a subject which adds to its input may have added."""
    if not (may_add and isinstance(before, dict) and isinstance(after, dict)):
        return after
    return {key: _kept(item, after.get(key, item), True) for key, item in before.items()}
