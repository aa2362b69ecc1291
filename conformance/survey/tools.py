"""What every part of a survey works with: trying calls, and noting what they showed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from vecspec.conformance.driving.fitting import fit_probes
from vecspec.conformance.driving.rig import Rig, subject_traceback
from vecspec.conformance.driving.run import Run
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.registry import registry
from vecspec.spec import Autoreset, MaskForm, Seeding
from vecspec.spec.bench import Profile
from vecspec.spec.probes.counters import Probe
from vecspec.spec.program import Call, Program, Reset
from vecspec.spec.verdicts import SubjectRaised


def settled(profile: Profile) -> Profile:
    """Close the questions that are still open, so that a fault in the way gets reported."""
    fallback = {"autoreset": Autoreset.NEXT_STEP, "seeding": Seeding.DISTINCT, "width_multiple": 1}
    fallback |= {"partial_reset": True, "deterministic": None, "mask_form": MaskForm.ARRAY}
    fallback |= {"time_limit": None, "reward_size": None}
    values = vars(profile.traits).items()
    open_ones: dict[str, Any] = {n: fallback.get(n, False) for n, v in values if v is None}
    return replace(profile, traits=replace(profile.traits, **open_ones))


def learn(profile: Profile, *notes: str, **found: Any) -> Profile:
    """Settle traits that were left open. What the subject declares stands."""
    new = {name: value for name, value in found.items() if getattr(profile.traits, name) is None}
    return replace(profile, traits=replace(profile.traits, **new), notes=(*profile.notes, *notes))


def learn_finals(profile: Profile, mode: Autoreset | None, shown: bool) -> Profile:
    """Where a dialect leaves the final observation open, one that is ever shown is claimed."""
    if profile.traits.final_observation is not None or shown or mode is not Autoreset.SAME_STEP:
        return learn(profile, final_observation=True)
    note = "It gives no final observation, so a learner cannot bootstrap a truncated episode."
    return learn(profile, note, final_observation=False)


def cannot_build(raised: SubjectRaised) -> CannotCheck:
    if isinstance(raised.error, CannotCheck):
        return raised.error
    told = f"{subject_traceback(raised.error)}{registry().advice(raised.error)}"
    return CannotCheck(f"building it failed:\n{told}")


def try_calls(
    rig: Rig,
    probes: Sequence[Probe],
    calls: Sequence[Call],
    then: Callable[[Run], None] = lambda run: None,
) -> tuple[Run, SubjectRaised | None]:
    """Play calls, also those that the traits do not claim, and return how far they got."""
    if rig.profile.traits.seeding is Seeding.NONE:
        calls = [replace(call, seed=None) if isinstance(call, Reset) else call for call in calls]
    run = Run(rig, fit_probes(tuple(probes), rig.profile))
    rig.monitor.running(Program(run.probes, tuple(calls)))
    try:
        run.start()
        try:
            for call in calls:
                run.play(call)
        finally:
            then(run)
    except SubjectRaised as raised:
        return run, raised
    finally:
        run.discard()
        rig.monitor.running(None)
    return run, None
