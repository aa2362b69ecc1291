"""How a relation between runs becomes the check of a clause."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TypeAlias, TypeVar

from vecspec.spec.bench import Bench
from vecspec.spec.clause import Clause, Need
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect, Breach, Recording
from vecspec.spec.finding import NotExercised

T = TypeVar("T")
Relation: TypeAlias = Callable[[Lab], Breach | None]
"""Returns `None` if it held. It raises `NotExercised` if there was nothing to compare."""

CLOSED = Need("a closed subject", lambda traits: traits.closed)
"""For a wrapper on probes, the probes have judged this already."""


def judged(holds: Relation) -> Callable[[Bench], None]:
    @functools.wraps(holds)
    def check(bench: Bench) -> None:
        lab = Lab(bench.rig)
        try:
            breach = holds(lab)
        finally:
            bench.evidence.findings += lab.errors
        told = breach or Breach("")
        bench.lines = lambda: told.lines
        bench.require(breach is None, told.message, told.row)

    return check


def relation(clause: Clause, *needs: Need) -> Callable[[Relation], Relation]:
    """Make a relation the way in which a clause is checked on a closed subject."""

    def register(holds: Relation) -> Relation:
        clause.when_closed(*needs)(judged(holds))
        return holds

    return register


def if_possible(find: Callable[..., T], *arguments: object) -> T | None:
    """What a further relation finds, unless it has nothing to compare."""
    try:
        return find(*arguments)
    except NotExercised:
        return None


def first_breach(lab: Lab, *relations: Relation) -> Breach | None:
    """Try several relations for one rule. At least one must have had something to compare."""
    skips = []
    for holds in relations:
        try:
            if breach := holds(lab):
                return breach
        except NotExercised as skip:
            skips.append(skip)
    if len(skips) == len(relations):
        raise skips[0]
    return None


def unless_broken(lab: Lab, *relations: Relation) -> None:
    """Give the check up if one of these has a breach, which would show here as well."""
    if any(if_possible(holds, lab) for holds in relations):
        raise NotExercised("another fault got in the way")


def audited(aspect: Aspect, recordings: Iterable[Recording | None]) -> Breach | None:
    found = [run.audited[aspect] for run in recordings if run and aspect in run.audited]
    if not found:
        raise NotExercised("the situation never arose")
    return next(filter(None, found), None)
