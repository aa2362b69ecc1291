"""Finds how a subject sends and receives, where its lockstep instance does not say."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cloudpickle

from vecspec.conformance.driving.asynchronous.flying import fly, for_flights
from vecspec.conformance.driving.closed.lab import Lab
from vecspec.conformance.driving.instance import NoLockstep
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.survey.tools import learn, settled, try_calls
from vecspec.spec.asynchronous.tours import ONE_RESULT, go_on
from vecspec.spec.bench import Profile
from vecspec.spec.closed.lab import Outline
from vecspec.spec.probes.counters import Probe
from vecspec.spec.program import counters
from vecspec.spec.traits import Autoreset, Send, Traits
from vecspec.spec.verdicts import NotExercised

_DIALECT = ("send", "receive", "receive_timeout")
_ADVICE = "give the target a parameter `batch_size=None`, and build a full batch when it is None"


def with_batch_size(rig: Rig, overrides: Mapping[str, Any]) -> Profile:
    """A target that takes `batch_size` may have `send` and `recv` only when it is given one."""
    profile = rig.profile
    if profile.edition < 2 or not rig.source.with_batch_size(1):
        return profile
    found: Traits | None = None
    if profile.traits.closed:
        lab = Lab(for_flights(rig, Lab(rig).outline.num_envs))
        found, _ = lab.using(lambda session: session.subject.traits)
    else:
        run, raised = try_calls(for_flights(rig, 4), (Probe(),) * 4, [])
        found = None if raised else run.subject.traits
    if found is None:
        return learn(profile, "It could not be built with a `batch_size` of half its rows.")
    dialect = {name: overrides.get(name, getattr(found, name)) for name in _DIALECT}
    return replace(profile, traits=replace(profile.traits, **dialect))


def without_lockstep(rig: Rig, met: NoLockstep, overrides: Mapping[str, Any]) -> Profile:
    """The profile of a pool that only ever returns some of its rows."""
    closed = rig.source.takes == "num_envs"
    declared = replace(met.traits, **{**overrides, "closed": closed, "lockstep": False})
    if rig.profile.edition < 2 or declared.send is Send.NONE:
        raise CannotCheck(
            "edition 1, and all of edition 2 but the `async` contract, is about rows that step "
            f"together. Check the env without wait_num or a smaller batch_size, or {_ADVICE}"
        )
    note = f"Its rows do not step together, so only `async` is checked. For the rest, {_ADVICE}."
    multiple = rig.profile.traits.width_multiple
    profile = replace(rig.profile, declared=declared, traits=declared)
    profile = learn(profile, note, width_multiple=multiple, slow_start=True)
    if closed:
        if met.spaces is None:
            raise CannotCheck("the subject declares no spaces, so the kit cannot draw actions")
        outline = Outline(met.width, met.spaces, met.spaces.single_observation.sample())
        outline = replace(outline, tensor_actions=declared.tensors)
        return settled(replace(profile, outline=cloudpickle.dumps(outline)))
    # The mode is the first under which rows that end at once are right.
    for mode in () if declared.autoreset else Autoreset:
        guess = settled(learn(profile, autoreset=mode))
        with suppress(NotExercised):
            if not fly(replace(rig, profile=guess), go_on, counters(1, 1, 1, 1), (), ONE_RESULT):
                return guess
    return settled(profile)
