"""Settles the env that a training loop is given, and finds out what the loop returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from vecspec.conformance.driving.loop import summarise
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.errors import CannotCheck
from vecspec.spec.bench import Profile
from vecspec.spec.clause import clauses
from vecspec.spec.probes.loop_env import ProbeBatch
from vecspec.spec.traits import LOOP_DEFAULTS
from vecspec.spec.verdicts import Avoided


def survey_loop(rig: Rig, overrides: Mapping[str, Any]) -> Iterator[Profile]:
    if not rig.source.is_loop:
        raise CannotCheck("it is no training loop: those have the parameters value and steps")
    if not any(item.for_loops for item in clauses(rig.profile.edition).values()):
        raise CannotCheck(
            f"it is a training loop, and edition {rig.profile.edition} has no clause for loops. "
            "Select edition 2 with --edition, or with the line `edition 2` in a known-failures file"
        )
    traits = replace(LOOP_DEFAULTS, **{**overrides, "loop": True})
    if rig.source.takes == "env_fns":  # a loop that builds its batch also says how that restarts
        traits = replace(traits, autoreset=None)
    elif traits.autoreset and not ProbeBatch.has(traits.autoreset):
        raise CannotCheck(f"{traits.autoreset} autoreset needs Gymnasium 1.1 or later")
    rig.profile = replace(rig.profile, declared=traits, traits=traits)
    yield rig.profile
    with suppress(Avoided):
        summary = summarise(rig)
        yield replace(rig.profile, summary=summary, notes=summary.notes)
