"""Relations about the ends and starts of episodes that several clauses share."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from vecspec.spec.closed import (
    history,
    restarts,
    runs,
    single_env,
)
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.relation import Relation, first_breach, unless_broken
from vecspec.spec.closed.restarts import Fault
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Divergence, NotExercised


def by_appearance(lab: Lab, suspect: Relation) -> Divergence | None:
    """What only looks wrong may be the task, and the single env has the last word on that."""
    breach = suspect(lab)
    if breach is None or lab.rig.source.takes != "num_envs":
        return breach
    if not lab.rig.settings.against:
        hint = " If the task really does that, --against its single env shows so."
        return replace(breach, message=breach.message + hint)
    with suppress(NotExercised):
        return single_env.disagreement(lab) and breach
    return breach


def not_restarted(lab: Lab) -> Divergence | None:
    found = restarts.in_one_run(lab)
    return next((breach for fault, _, breach in found if fault is Fault.START), None)


def flags_clear(lab: Lab) -> Divergence | None:
    run = runs.main(lab)
    for ending in runs.endings(lab, run, followed=1):
        seen = run.at(ending.following, ending.row)
        if seen.ended and ending.following > ending.tick:
            message = f"the step that restarts the row says {seen.flags}"
            return run.breach(ending.following, ending.row, message)
    return None


def pending_autoreset(lab: Lab) -> Divergence | None:
    def seeded(lab: Lab) -> Divergence | None:
        unless_broken(lab, history.forgets_resets, history.forgets_steps)
        return history.forgets_endings(lab)

    def unseeded(lab: Lab) -> Divergence | None:
        if lab.traits.autoreset is not Autoreset.NEXT_STEP:
            raise NotExercised("no autoreset is ever pending")
        found = restarts.against_explicit(lab)
        return next((breach for fault, _, breach in found if fault is Fault.PENDING), None)

    return first_breach(lab, seeded, unseeded)
