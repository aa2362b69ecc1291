"""Spares a subject that is slow to start the witnesses that several clauses share."""

from __future__ import annotations

import hashlib
import pickle
from functools import cached_property

from vecspec.spec.program import Program
from vecspec.spec.rig import Rig
from vecspec.spec.run import Run
from vecspec.spec.topics import Topic
from vecspec.spec.trial import Trial, try_program


class _Repeated(Trial):
    """A program that another clause ran to its end without a divergence."""

    def __init__(self, rig: Rig, program: Program, held: set[Topic]) -> None:
        self._rig, self._program = rig, program
        self.held, self.divergences = held, []

    @property
    def finished(self) -> bool:
        return True

    @cached_property
    def run(self) -> Run:  # type: ignore[override]
        """Few checks look into the run, so it is made again only for them."""
        return try_program(self._rig, self._program).run


def try_once(rig: Rig, program: Program) -> Trial:
    traits = rig.profile.traits
    if rig.scratch is None or not (traits.slow_start or traits.tensordict):
        return try_program(rig, program)
    record = rig.scratch / f"trial-{hashlib.sha256(repr(program).encode()).hexdigest()}"
    if record.exists():
        return _Repeated(rig, program, pickle.loads(record.read_bytes()))
    trial = try_program(rig, program)
    if trial.finished and not trial.divergences:
        record.write_bytes(pickle.dumps(trial.held))
    return trial
