"""Relations between runs, and the ways to combine them in a check."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias, TypeVar

from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect, Recording
from vecspec.spec.verdicts import Divergence, NotExercised

T = TypeVar("T")
Relation: TypeAlias = Callable[[Lab], Divergence | None]
"""Returns `None` if it held. It raises `NotExercised` if there was nothing to compare."""


def if_possible(find: Callable[..., T], *arguments: object) -> T | None:
    """What a further relation finds, unless it has nothing to compare."""
    try:
        return find(*arguments)
    except NotExercised:
        return None


def first_breach(lab: Lab, *relations: Relation) -> Divergence | None:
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


def audited(aspect: Aspect, recordings: Iterable[Recording | None]) -> Divergence | None:
    found = [run.audited[aspect] for run in recordings if run and aspect in run.audited]
    if not found:
        raise NotExercised("the situation never arose")
    return next(filter(None, found), None)
