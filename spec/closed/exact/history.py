"""A seeded reset must leave nothing of what came before it."""

from __future__ import annotations

from vecspec.spec.closed import runs
from vecspec.spec.closed.actions import Script
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import (
    accuse,
    after_history,
    compare,
    stepped_history,
    tolerance,
)
from vecspec.spec.closed.dialect.starts import same_draws
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.relation import require
from vecspec.spec.closed.runs import untended
from vecspec.spec.program import Reset
from vecspec.spec.traits import Seeding
from vecspec.spec.verdicts import Divergence, NotExercised


def _forgets(lab: Lab, history: Script, what: str, far: bool = False) -> Divergence | None:
    tolerance(lab)
    if lab.traits.seeding is Seeding.NONE:
        raise NotExercised("reset takes no seed, so no run can be repeated in one instance")
    main, (used, start) = runs.main(lab), after_history(lab, history, far)
    found = compare(lab, main, used, start=start, shift=start)
    context = f"after {what}, the run from call {start + 1} on is not that of a new instance"
    return accuse(lab, main, used, found, context, shift=start)


@shared
def forgets_resets(lab: Lab) -> Divergence | None:
    return _forgets(lab, [Reset(lab.seed + 1000), Reset(), Reset(lab.seed)], "other resets")


@shared
def forgets_steps(lab: Lab) -> Divergence | None:
    tolerance(lab)
    return _forgets(lab, stepped_history(lab), "other steps", far=True)


@shared
def forgets_endings(lab: Lab) -> Divergence | None:
    """The reset comes straight after a row has ended."""
    script = runs.main(lab).script
    for ending in runs.first_of_each_kind(lab, runs.endings(lab)):
        history = untended(script[: ending.tick + 1])
        if divergence := _forgets(lab, history, f"row {ending.row} had just {ending.kind}"):
            return divergence
    return None


@shared
def forgets_without_seed(lab: Lab) -> Divergence | None:
    """Where reset takes no seed: other actions before an unseeded reset must not show after it."""
    script, calm, compared = runs.opening(lab), runs.calm(lab), False
    pasts = (script[:calm], runs.varied(lab, script[:calm]), script[:1])
    first, *others = (lab.play([*past, Reset(), *script[1:]]) for past in pasts)
    for other, past in zip(others, pasts[1:], strict=True):
        shift = len(past) - calm
        if any(frame.ended for frame in other.frames[: len(past)]):
            continue
        ours, theirs = first.frames[calm].rows, other.frames[len(past)].rows
        alike = all(same_draws(lab, a.point, b.point) for a, b in zip(ours, theirs, strict=True))
        if alike:
            found = compare(lab, first, other, start=len(past), shift=shift)
            if found and (found[0].tick == len(past) or not streams.steps_draw(lab)):
                context = "compared with a run that took other steps before the reset"
                return accuse(lab, first, other, found, context, shift=shift)
            compared |= not found
    require(compared, "no two resets without a seed drew the same numbers")
    return None
