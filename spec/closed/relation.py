"""Relations between runs, and the ways to combine them in a check."""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum, auto
from typing import TypeAlias, TypeVar

from vecspec.spec.closed.lab import Lab
from vecspec.spec.verdicts import Blocked, Divergence, NotExercised

T = TypeVar("T")
Relation: TypeAlias = Callable[[Lab], Divergence | None]
"""Returns `None` if it held. It raises `NotExercised` if there was nothing to compare."""


def if_possible(find: Callable[..., T], *arguments: object) -> T | None:
    """What a further relation finds, unless it has nothing to compare."""
    try:
        return find(*arguments)
    except NotExercised:
        return None


def first_divergence(lab: Lab, *relations: Relation) -> Divergence | None:
    """Try several relations for one rule. At least one must have had something to compare."""
    skips = []
    for holds in relations:
        try:
            if divergence := holds(lab):
                return divergence
        except NotExercised as skip:
            skips.append(skip)
    if len(skips) == len(relations):
        raise skips[0]
    return None


def unless_broken(lab: Lab, *relations: Relation) -> None:
    """Give the check up if one of these has a divergence, which would show here as well."""
    if any(if_possible(holds, lab) for holds in relations):
        raise Blocked


class Fault(StrEnum):
    """What is wrong with an autoreset."""

    START = auto()  # the first observation is not one
    STREAM = auto()  # it is one, but not the next of the row's stream
    LEAK = auto()  # the episode begins well, and goes on differently
    PENDING = auto()  # it is the explicit reset that is at fault: the autoreset still follows


Faults: TypeAlias = list[tuple[Fault, str, Divergence]]
"""Each with the flags of the ending that led to it."""


def require(evidence: object, lacking: str) -> None:
    """A check passes only on evidence that the fault would have spoilt."""
    if not evidence:
        raise NotExercised(lacking)


ALIKE = "a first observation cannot be told from a later one: use --against"
NOISY = "its steps draw random numbers, which would hide the fault: check it with the noise off"
