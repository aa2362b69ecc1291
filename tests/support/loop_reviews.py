"""Checks a training loop in the test's own process."""

import inspect

from support.in_process import Surveyed
from vecspec.spec.clause import clauses
from vecspec.spec.traits import parse_traits

LOOP_CLAUSES = [id for id, item in clauses().items() if item.for_loops]


class Reviewed(Surveyed):
    def __init__(self, loop, tolerance=None, **traits):
        if callable(loop):
            self.takes = next(iter(inspect.signature(loop).parameters))
        super().__init__(
            loop, parse_traits(f"{k}={v}" for k, v in traits.items()), tolerance=tolerance
        )
        self.results = {id: self.evidence(id) for id in LOOP_CLAUSES}
        self.messages = {
            id: one.findings[0].message for id, one in self.results.items() if one.findings
        }

    def having(self, verdict):
        return {
            id.removeprefix("loop/") for id, one in self.results.items() if one.verdict == verdict
        }
