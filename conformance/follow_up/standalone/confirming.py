"""The job that finds the plainest script for a failure, by running each until one shows it."""

from __future__ import annotations

import importlib
import re
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.driving.run import Run
from vecspec.conformance.driving.trial import try_program
from vecspec.conformance.follow_up.standalone.entry import Entry
from vecspec.conformance.follow_up.standalone.failure import Failure, is_expressible
from vecspec.conformance.follow_up.standalone.literals import TooLong
from vecspec.conformance.follow_up.standalone.plans import noted, plans
from vecspec.conformance.follow_up.standalone.readings import Reading, Readings
from vecspec.conformance.follow_up.standalone.script import Script, heading
from vecspec.conformance.isolation import forking
from vecspec.spec.blame import Channel, Situation
from vecspec.spec.clause import clauses
from vecspec.spec.program import Program, Reset
from vecspec.spec.traits import Seeding, Traits
from vecspec.spec.values import snapshot
from vecspec.spec.verdicts import CONSTRUCTION, Avoided, Finding, SubjectRaised

_WATCHES = {
    Channel.KEPT: ("observations", "rewards", "terminated", "truncated", "dones", "infos"),
    Channel.ACTIONS_GIVEN: ("actions",),
    Channel.RESET_ARGUMENTS: ("seed", "options"),
}
"""The channels in which a value must stay as it is, with the names that a script has for those."""


def find_script(rig: Rig, entry: Entry, finding: Finding, timeout: float) -> Iterator[str | None]:
    """For a hang or a crash, each script is yielded before its calls are made.

    It is then confirmed if the job dies in the call that the finding names.
    """
    failure, tried = _failure(rig, finding), set()
    for plan in plans(failure) if failure else ():
        assert failure
        with suppress(TooLong, SubjectRaised):
            script = Script(entry, failure, plan)
            if (key := script.raising(closes=True)) in tried:
                continue
            tried.add(key)
            if finding.fatal:
                forks = not forking.fresh_interpreters
                code = script.dying(timeout, bool(rig.profile.workers_per_row), forks)
                yield heading(failure, rig.profile.libraries, [finding.message]) + "\n" + code
                with _imported(rig, script.definitions()) as scope:
                    _Rehearsal(replace(rig, avoid=frozenset()), failure, script, scope).play_all()
            elif text := _confirmed(rig, failure, script):
                yield text
                return
    yield None


def _failure(rig: Rig, finding: Finding) -> Failure | None:
    program, traits = finding.program, rig.profile.traits
    if program is None or not is_expressible(program, traits):
        return None
    clause = clauses(rig.profile.edition)[finding.clause]
    failure = Failure(clause, program, traits, finding.message, finding.channel)
    if finding.channel in (Channel.RAISED, None):
        return failure
    for variant in _seeded_if_it_can_be(program, traits):
        run = Run(rig, variant.probes)
        try_program(rig, variant, run)
        for found in run.judge.distinct.values():
            where = f"At call {found.tick + 1}" + f", row {found.row}" * (found.row is not None)
            if found.channel is finding.channel and finding.message.startswith(f"{where}:"):
                first = run.records[0].states if found.channel is not Channel.SEED else ()
                failure = replace(failure, program=variant, traits=run.judge.traits)
                return replace(failure, row=found.row or 0, first=first)
    return None


def _seeded_if_it_can_be(program: Program, traits: Traits) -> Iterator[Program]:
    """A seed makes a sub-env forget what a constructor has done with it."""
    first, *others = program.calls
    if isinstance(first, Reset) and first.seed is None and traits.seeding is not Seeding.NONE:
        yield program.with_calls([replace(first, seed=11), *others])
    yield program


def _confirmed(rig: Rig, failure: Failure, script: Script) -> str | None:
    if failure.channel is Channel.RAISED:
        code = script.raising(closes=_closing(rig) not in rig.avoid)
    else:
        with _imported(rig, script.definitions()) as scope:
            rehearsal = _Rehearsal(rig, failure, script, scope)
            reading = rehearsal.telling_reading()
            closes = rehearsal.close()
        if reading is None:
            return None
        code = script.comparing(reading, closes)
    with _imported(rig, code) as scope, rig.calling("the script"):
        seen, expected = scope["reproduce"]()
    if seen == expected or (failure.channel is Channel.RAISED and not _quotes(failure, seen)):
        return None
    outcome = [f"seen:     {seen}", f"expected: {expected}"]
    return heading(failure, rig.profile.libraries, outcome) + "\n" + code


def _quotes(failure: Failure, error: str) -> bool:
    """Whether the finding is of this error, which may tell of other numbers and spaces."""

    def words(text: str) -> str:
        return " ".join(re.findall(r"[^\W\d]{2,}", re.sub(r"0x\w+|\(.*\)", "", text)))

    return words(error[:200])[:60] in words(failure.message.partition(" raised ")[2])


def _closing(rig: Rig) -> str:
    return rig.blame.owner([Situation.CLOSE], Channel.RAISED)


class _Rehearsal:
    """Runs a script's lines one call at a time, with a name for each argument and result."""

    def __init__(self, rig: Rig, failure: Failure, script: Script, scope: dict[str, Any]) -> None:
        self._rig, self._failure, self._script, self._scope = rig, failure, script, dict(scope)
        self._watched: list[tuple[Reading, Any]] = []

    def play_all(self) -> None:
        self._play()
        self.close()

    def _run(self, label: str, lines: Sequence[str]) -> None:
        with self._rig.calling(label):
            exec("\n".join(lines), self._scope)

    def _play(self) -> None:
        script, program = self._script, self._failure.program
        self._run("", script.preparing)
        self._run(f"{CONSTRUCTION} with {program.width} rows", [script.building])
        watches = _WATCHES.get(self._failure.channel, ())  # type: ignore[arg-type]
        for tick, call in enumerate(program.calls):
            given, returned = script.calls.arguments(tick), script.calls.api.returned(call)
            naming, making = script.calls.lines(tick, {*given, *returned})
            self._run("", naming)
            if tick == len(program.calls) - 1:
                self._watch(tick, [name for name in given if name in watches])
            self._run(str(call), making)
            if making and not script.calls.is_overwritten(tick):
                self._watch(tick, [name for name in returned if name in watches])

    def _watch(self, tick: int, names: Sequence[str]) -> None:
        for name in names:
            value = self._scope[name]
            self._watched.append((Reading(f"repr({name})", repr(value), since=tick), value))

    def telling_reading(self) -> Reading | None:
        """The first reading that is not what it should be."""
        self._play()
        if self._failure.channel in _WATCHES:
            changed = (reading for reading, now in self._watched if repr(now) != reading.expected)
            return next(changed, None)
        for reading in self._readings():
            with suppress(SubjectRaised), self._rig.calling("reading the results"):
                if eval(reading.seen, self._scope) != reading.expected:
                    return reading
        return None

    def _readings(self) -> Iterator[Reading]:
        failure, calls, row = self._failure, self._script.calls, self._failure.row
        apart = dict(self._scope)  # with notes of its own
        exec("\n".join(self._script.preparing), apart)
        env = apart["env_fns"][row]()
        made = failure.visit(env, row, partial(calls.action, row))
        visits = [visit._replace(returned=snapshot(visit.returned)) for visit in made]
        if not failure.agrees(visits):  # the model has a trait that scripts know nothing of
            return
        if noted(failure):
            yield Reading(f'Path(folder.name, "{row}").read_text()', env.log.read_text())
            return
        readings = Readings(failure, calls.api, self._scope, visits)
        yield from readings.of_channel(env.observation_space)

    def close(self) -> bool:
        """Whether a script can close it, which is not so if that is another fault."""
        with suppress(Avoided):
            return not self._rig.attempt("close", self._scope["envs"].close, _closing(self._rig))
        return False


@contextmanager
def _imported(rig: Rig, code: str) -> Iterator[dict[str, Any]]:
    """As a module that workers can use however they are started, as they can a script's."""
    name, path = f"script_{uuid.uuid4().hex}", list(sys.path)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"{name}.py").write_text(code, encoding="utf-8")
        sys.path.append(folder)
        try:
            with rig.calling("importing the script"):
                module = importlib.import_module(name)
            cloudpickle.register_pickle_by_value(module)
            yield vars(module)
        finally:
            sys.path[:] = path
            sys.modules.pop(name, None)
