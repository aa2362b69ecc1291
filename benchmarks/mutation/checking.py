"""Runs the kit on one mutant, with no option, up to its first new failure."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from support.in_process import Closed, Surveyed
from vecspec.conformance.runner import SWEEP
from vecspec.spec.clause import clauses


def surveyed(make: Any, takes_rows: bool) -> Surveyed:
    return (Surveyed if takes_rows else Closed)(make)


def failures(
    make: Any, takes_rows: bool, first: Sequence[str] = (), known: Collection[str] = ()
) -> Iterator[tuple[str, str]]:
    """Each failing clause that is not `known`, and its message. The clauses in `first` go first."""
    subject = surveyed(make, takes_rows)
    for clause in dict.fromkeys([*first, *clauses(), *[SWEEP] * takes_rows]):
        if clause not in known:
            evidence = subject.sweep() if clause == SWEEP else subject.evidence(clause)
            found = (*evidence.findings, *evidence.suspects)
            yield from ((one.clause, one.message) for one in found if one.clause not in known)
