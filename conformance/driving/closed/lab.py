"""The lab: records runs of a closed subject, each of them once for all the clauses that need it."""

from __future__ import annotations

import functools
import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar, cast

from vecspec.conformance.driving.budget import USUAL, Budget
from vecspec.conformance.driving.closed import keeping
from vecspec.conformance.driving.closed.outlining import first_contact
from vecspec.conformance.driving.closed.session import Session, build
from vecspec.conformance.driving.rig import Rig, subject_traceback
from vecspec.conformance.isolation.forking import in_own_process
from vecspec.conformance.reports.table import tabulate
from vecspec.spec.closed import generators, runs
from vecspec.spec.closed import lab as protocols
from vecspec.spec.closed.actions import Script
from vecspec.spec.closed.lab import Allowance, Outline
from vecspec.spec.closed.recording import Recording
from vecspec.spec.program import Reset
from vecspec.spec.verdicts import Basis, Finding, SubjectRaised

T = TypeVar("T")

TOLERANCE = 1e-5


class Lab(protocols.Lab):
    rig: Rig

    def __init__(self, rig: Rig, basis: Basis = Basis.EXACT) -> None:
        self.rig, self.basis, self.errors = rig, basis, []
        self.seed = abs(rig.settings.seed) + 11
        self.tolerance = TOLERANCE if rig.settings.tolerance is None else rig.settings.tolerance
        # A call that hung or crashed in the survey need not cost a second deadline.
        rig.avoid |= rig.profile.fatal_calls

    @functools.cached_property
    def outline(self) -> Outline:
        """The survey has made one, unless the subject is a wrapper that takes probes."""
        if self.rig.profile.outline:
            outline: Outline = pickle.loads(self.rig.profile.outline)
            return outline
        num_envs = self.rig.settings.num_envs or USUAL.num_envs
        num_envs += -num_envs % (self.traits.width_multiple or 1)
        meet = functools.partial(first_contact, self.rig, num_envs, self.seed)
        return self.rig.recall("outline", lambda: self.apart(meet).outline)

    @property
    def allowance(self) -> Allowance:
        usual = Budget(self.rig.profile).closed
        return replace(usual, max_steps=self.rig.settings.max_steps or usual.max_steps)

    def using(
        self, work: Callable[[protocols.Session], T], num_envs: int | None = None, scramble: int = 0
    ) -> tuple[T | None, Recording]:
        session = Session(self.rig, self.outline, num_envs or self.outline.num_envs)

        def run() -> tuple[T | None, Recording]:
            generators.seed(scramble)
            before = generators.states()
            result, orderly, recording = None, False, session.recording
            try:
                build(session, recording.num_envs)
                if "torch" in generators.states().keys() - before.keys():
                    generators.seed(scramble)  # the constructor has only now imported it
                    before = generators.states()
                result, orderly = work(session), True
                recording.drew_from = tuple(generators.changed_since(before))
            except SubjectRaised as raised:
                lines = [*recording.lines(len(recording.frames) - 1), (raised.label, [])]
                table, detail = tabulate(lines, len(lines) - 1), subject_traceback(raised.error)
                if raised.in_adapter:
                    raise
                recording.failed_call = raised.label
                recording.error = Finding(session.blamed, f"{raised}.", table, None, detail)
            finally:
                session.discard(orderly)
            return result, recording

        return self.apart(run)

    def drive(self, work: Callable[[protocols.Session], T]) -> T:
        """Do some work on a new instance, and give up the check if the subject raises."""
        keeping.require_own_instance(self.rig)
        first = runs.first_step(self)  # recorded now, since no run can begin inside another
        ends = bool(runs.main(self).frames[1].ended)
        opening: Script = [Reset(self.seed)] if ends else [Reset(self.seed), first]

        def prepared(session: protocols.Session) -> T:
            session.opening, session.next_step = opening, first
            return work(session)

        result, recording = self.using(prepared)
        self.complete(recording)
        return cast(T, result)

    def apart(self, work: Callable[[], T]) -> T:
        return (
            in_own_process(work)
            if self.traits.single_instance and not self.traits.reuse_instance
            else work()
        )

    def record(
        self,
        key: object,
        drive: Callable[[protocols.Session], object],
        num_envs: int | None = None,
        scramble: int | None = None,
    ) -> Recording:
        place = (key, num_envs or self.outline.num_envs)
        # A simulator that draws from a global generator must not find it where it was last time.
        state = zlib.crc32(repr(place).encode()) if scramble is None else scramble
        if self.rig.profile.seeded_globally:
            place, state = (("seeded globally", key), place[1]), scramble or 0
        return self.rig.recall(place, lambda: self.using(drive, num_envs, state)[1])

    @contextmanager
    def another(self) -> Iterator[Session]:
        session = Session(self.rig, self.outline, self.outline.num_envs)
        build(session, self.outline.num_envs, self.rig.clause, anew=True)
        try:
            yield session
        finally:
            session.discard(orderly=True)
