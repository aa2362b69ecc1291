"""An episode that begins by itself must be one that an explicit reset could have begun."""

from __future__ import annotations

from vecspec.spec.closed import runs, single_env
from vecspec.spec.closed.appearance import beginnings, finals
from vecspec.spec.closed.chance import reseeding
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.exact import autoresets, history, neighbours
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.relation import (
    BLOCKED,
    Fault,
    Faults,
    first_divergence,
    if_possible,
    require,
    unless_broken,
)
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Basis, Divergence, NotExercised


@shared
def faults(lab: Lab) -> Faults:
    """What the first relation that finds anything finds."""
    if found := beginnings.in_one_run(lab):
        return found
    if if_possible(reseeding.automatic_resets, lab):
        return []
    waits = lab.traits.autoreset is Autoreset.NEXT_STEP
    if waits and if_possible(finals.implausible, lab) is not None:
        return []  # the row restarted a step early, and so has drawn its start already
    explicit = if_possible(autoresets.against_explicit, lab)
    if explicit or if_possible(neighbours.undisturbed, lab):
        return explicit or []
    unsure = explicit is None or not streams.per_row(lab)
    if unsure and (divergence := if_possible(autoresets.ignored_action, lab)):
        return [(Fault.START, "", divergence)]
    return (if_possible(autoresets.past_shows, lab) or []) if explicit is None else []


def divergence_of(lab: Lab, fault: Fault) -> Divergence | None:
    found = next((divergence for kind, _, divergence in faults(lab) if kind is fault), None)
    if found:
        lab.basis = Basis.APPEARANCE if beginnings.in_one_run(lab) else Basis.EXACT
    return found


def flags_clear(lab: Lab) -> Divergence | None:
    run = runs.main(lab)
    for ending in runs.endings(lab, run, followed=1):
        seen = run.at(ending.following, ending.row)
        if seen.ended and ending.following > ending.tick:
            message = f"the step that restarts the row says {seen.flags}"
            return run.divergence(ending.following, ending.row, message)
    return None


def pending_autoreset(lab: Lab) -> Divergence | None:
    def seeded(lab: Lab) -> Divergence | None:
        unless_broken(lab, history.forgets_resets, history.forgets_steps)
        return history.forgets_endings(lab)

    def unseeded(lab: Lab) -> Divergence | None:
        if lab.traits.autoreset is not Autoreset.NEXT_STEP:
            raise NotExercised("no autoreset is ever pending")
        found = autoresets.against_explicit(lab)
        return next((divergence for fault, _, divergence in found if fault is Fault.PENDING), None)

    return first_divergence(lab, seeded, unseeded)


def restarted(lab: Lab) -> None:
    """The evidence that rows restart: a replay with explicit resets, or else their looks."""
    explicit = if_possible(autoresets.against_explicit, lab)
    require(all(fault is not Fault.START for fault, *_ in explicit or ()), BLOCKED)
    lab.basis = Basis.EXACT
    if explicit is None and not single_env.vouches(lab):
        beginnings.autoresets_look_begun(lab)
