"""What is kept of a review once the runs are over, and how a clause reads its verdict from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from vecspec.spec.clause import ON_LOOPS, check, clauses
from vecspec.spec.loop.review import Aspect
from vecspec.spec.verdicts import Basis, Blocked, Finding, NotExercised, Unsupported


@dataclass(frozen=True)
class Summary:
    findings: Mapping[Aspect, Finding]
    keys: tuple[str, ...] | None = None
    """What the loop returned, if it came to that."""
    held: frozenset[Aspect] = frozenset()
    obstacles: Mapping[Aspect, Aspect | str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass
class Reviewed:
    """The check of a loop clause: one aspect, which shows in any one of `keys`."""

    aspect: Aspect
    keys: tuple[str, ...]

    def __call__(self, summary: Summary) -> Finding | None:
        if self.aspect in summary.findings:
            return summary.findings[self.aspect]
        if self.keys and summary.keys and set(self.keys).isdisjoint(summary.keys):
            raise Unsupported(f"needs the key {' or '.join(map(repr, self.keys))}")
        if self.aspect not in summary.held:
            why = summary.obstacles.get(self.aspect, "the situation never arose")
            if isinstance(why, str):
                raise NotExercised(why)
            raise Blocked(f"blocked by {clause_for(why)}")
        return None


def reviewed(aspect: Aspect, *keys: str) -> Reviewed:
    return check(ON_LOOPS, Basis.MODEL, (), 1)(Reviewed(aspect, keys))


def clause_for(aspect: Aspect) -> str:
    functions = {item.id: item.checks[0].function for item in clauses().values() if item.for_loops}
    return next(
        id for id, one in functions.items() if isinstance(one, Reviewed) and one.aspect is aspect
    )
