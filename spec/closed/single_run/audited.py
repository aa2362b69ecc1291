"""The runs in which the subject's own objects are looked at."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from vecspec.spec.closed import runs
from vecspec.spec.closed.exact import masks, neighbours
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect, Recording
from vecspec.spec.closed.relation import if_possible, require
from vecspec.spec.program import Reset
from vecspec.spec.verdicts import Divergence


def audited_runs(lab: Lab) -> Iterator[Recording | None]:
    """Runs with episode ends, with resets of every kind, and of few rows."""
    yield runs.main(lab)
    if lab.traits.partial_reset:
        yield from (run for _, run in if_possible(masks.masked_runs, lab) or ())
    seeds = tuple(lab.seed + row for row in lab.rows) if lab.traits.seed_list else lab.seed
    script = [Reset(), *lab.steps(2), Reset(seeds), Reset(), *lab.steps(2)]
    yield if_possible(lab.play, script, None, "audited")
    for width in neighbours.widths(lab)[:1]:
        yield if_possible(neighbours.at_width, lab, width)


def audit_of(aspect: Aspect, recordings: Iterable[Recording | None]) -> Divergence | None:
    found = [run.audited[aspect] for run in recordings if run and aspect in run.audited]
    require(found, "the situation never arose")
    return next(filter(None, found), None)
