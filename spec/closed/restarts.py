"""An episode that begins by itself must be one that an explicit reset could have begun."""

from __future__ import annotations

from vecspec.spec.closed import hints, runs, single_env
from vecspec.spec.closed.appearance import beginnings, finals, landmarks
from vecspec.spec.closed.chance import numbers, reseeding
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.exact import autoresets, carrying, history, neighbours, pasts
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.relation import (
    Fault,
    Faults,
    first_divergence,
    if_possible,
    require,
    unless_broken,
)
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Basis, Blocked, Divergence, NotExercised


@shared
def faults(lab: Lab) -> tuple[Faults, Basis]:
    """What the first relation that finds anything finds, and what that rests on."""
    if found := beginnings.in_one_run(lab):
        return found + _leaks_as_well(lab), Basis.APPEARANCE
    # A row that restarts a step early has drawn its start already.
    waits = lab.traits.autoreset is Autoreset.NEXT_STEP
    early = if_possible(finals.implausible, lab) if waits else None
    if early or if_possible(reseeding.automatic_resets, lab):
        return [], Basis.EXACT
    explicit = if_possible(autoresets.against_explicit, lab)
    if explicit and carrying.has_curriculum(lab):
        explicit = None
    if explicit or if_possible(neighbours.undisturbed, lab):
        return explicit or [], Basis.EXACT
    unsure = explicit is None or not streams.per_row(lab)
    if unsure and (divergence := if_possible(autoresets.ignored_action, lab)):
        return [(Fault.START, "", divergence)], Basis.EXACT
    if lab.edition >= 2 and unsure:
        return _under_noise(lab)
    return (explicit is None and if_possible(autoresets.past_shows, lab)) or [], Basis.EXACT


def _leaks_as_well(lab: Lab) -> Faults:
    """Under noise: whether what shows in a first observation also changes the steps after it."""
    if lab.edition < 2 or streams.is_quiet(lab):
        return []
    found = (if_possible(pasts.echoes, lab) or ((), []))[1]
    return [one for one in found if one[0] is Fault.LEAK]


def _under_noise(lab: Lab) -> tuple[Faults, Basis]:
    """What still shows where no explicit reset can stand in for an autoreset."""
    if found := (if_possible(pasts.echoes, lab) or ((), []))[1]:
        return found, Basis.EXACT
    divergence = if_possible(numbers.not_drawn_again, lab)
    if divergence and not carrying.has_curriculum(lab):
        return [(Fault.START, "", divergence)], Basis.CHANCE
    if divergence := if_possible(landmarks.borrowed_limit, lab, False):
        return [(Fault.LEAK, "", divergence)], Basis.APPEARANCE
    divergence = None if streams.per_row(lab) else if_possible(pasts.draws_outlive, lab)
    if divergence and (carrying.has_curriculum(lab) or if_possible(reseeding.replays_a_start, lab)):
        divergence = None  # each has a clause of its own, since it may be meant
    return [(Fault.LEAK, "", divergence)] if divergence else [], Basis.EXACT


def leaks_nothing(lab: Lab) -> None:
    """The evidence for that: replays with explicit resets, or with other last actions."""
    if faults(lab)[0]:
        raise Blocked
    if lab.edition == 1 or if_possible(autoresets.against_explicit, lab) == []:
        if autoresets.against_explicit(lab):
            raise Blocked
        return
    unless_broken(lab, neighbours.undisturbed)
    replayed, run = {echo.ending.kind for echo in pasts.echoes(lab)[0]}, runs.with_limit(lab)
    require(replayed, "other last actions led to other endings or other draws")
    cut = {e.length for e in runs.endings(lab, run) if "truncated" in e.kind and e.began}
    require(len(cut) <= 1, "its time limit varies, which would hide a step count that runs on")


def divergence_of(lab: Lab, fault: Fault) -> Divergence | None:
    every, basis = faults(lab)
    for found in (divergence for kind, _, divergence in every if kind is fault):
        lab.basis = basis
        return found if fault is Fault.STREAM else hints.beside_autoreset(lab, found)
    return None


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
    if any(fault is Fault.START for fault, *_ in explicit or ()):
        raise Blocked
    lab.basis = Basis.EXACT
    if explicit is None and not single_env.vouches(lab):
        beginnings.autoresets_look_begun(lab)
