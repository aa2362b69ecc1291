"""Finds the dialect of a closed simulator."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import cloudpickle

from vecspec.conformance.driving.budget import COSTLY_SECONDS, FRUGAL, SLOW_SECONDS, USUAL
from vecspec.conformance.driving.closed.lab import Lab
from vecspec.conformance.driving.closed.outlining import Contact, first_contact, meet
from vecspec.conformance.driving.closed.session import build
from vecspec.conformance.driving.instance import Instance
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.isolation.forking import in_own_process
from vecspec.conformance.isolation.processes import own_time
from vecspec.conformance.isolation.store import Store
from vecspec.conformance.survey.tools import cannot_build, learn, learn_finals, settled
from vecspec.spec import Autoreset, MaskForm, Seeding, Traits
from vecspec.spec.bench import Profile
from vecspec.spec.closed import runs
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.modes import observed_mode
from vecspec.spec.closed.dialect.repeating import (
    Twins,
    needs_global_seed,
    own_channels,
    repeatability,
)
from vecspec.spec.closed.differences import equal
from vecspec.spec.closed.exact.masks import mask_is_ignored, try_mask
from vecspec.spec.closed.single_env import BadSingleEnv, try_single
from vecspec.spec.closed.single_run.statistics import reports_statistics
from vecspec.spec.program import Reset
from vecspec.spec.verdicts import Avoided, NotExercised, SubjectRaised

SECOND_INSTANCE = "ownership/instances-are-independent"
MULTIPLES = (1, 8, 16, 32, 64)


def survey_closed(rig: Rig, overrides: Mapping[str, Any]) -> Iterator[Profile]:
    lab = Lab(rig)
    rig.profile = _identify(lab, overrides)
    yield settled(rig.profile)
    _try_options(lab)
    for question in (
        _generators,
        _repeats,
        _mode,
        _finals,
        _mask_form,
        _mask,
        _statistics,
        _pooling,
        _seeding,
        _seed_list,
    ):
        with suppress(NotExercised):
            rig.profile = question(lab)
        yield settled(rig.profile)
    # The clauses use the masks that the survey could not try as little as it did.
    yield settled(replace(rig.profile, fatal_calls=rig.avoid - {SECOND_INSTANCE}))


def _identify(lab: Lab, overrides: Mapping[str, Any]) -> Profile:
    """Build a first instance, and a second beside it.

    If the second cannot be built, this process is spoilt. `Avoided` asks for a new one.
    """
    rig, reused = lab.rig, bool(overrides.get("reuse_instance"))
    alone = reused or SECOND_INSTANCE in rig.avoid
    guess = Traits(**{**overrides, "closed": True})
    rig.profile = replace(rig.profile, declared=guess, traits=guess)
    work = partial(_first_instances, lab, overrides, alone)
    contact, multiple, seconds = (
        in_own_process(work, (CannotCheck,)) if alone and not reused else work()
    )
    outline, costly = contact.outline, seconds + contact.seconds > SLOW_SECONDS
    if costly and not (
        alone
        or contact.declared.functional
        or seconds > COSTLY_SECONDS
        or rig.settings.num_envs
        or multiple > 1
    ):
        with suppress(NotExercised):  # it may take only an even number
            outline = first_contact(rig, FRUGAL.num_envs, lab.seed).outline
    declared = replace(contact.declared, **{**overrides, "closed": True})
    traits, notes = replace(declared, tensors=contact.tensors, single_instance=alone), []
    if seconds > COSTLY_SECONDS and rig.profile.edition >= 2 and traits.reuse_instance is None:
        traits = replace(traits, reuse_instance=not traits.functional)
    if traits.reuse_instance:
        traits = replace(traits, single_instance=True)
        notes.append("It is built once, so what needs another instance is left out.")
    elif alone and not declared.single_instance:
        notes.append("A second instance cannot be built in one process, so each gets its own.")
    if not contact.takes_seed and declared.seeding is not Seeding.NONE:
        traits = replace(traits, seeding=Seeding.NONE)
        notes.append("Its reset takes no seed, so every run starts from a new instance.")
    if contact.outline.team > 1:
        notes.append(f"Each env gives {contact.outline.team} rows, which may affect each other.")
    kept = cloudpickle.dumps(outline)
    profile = replace(rig.profile, declared=declared, traits=traits, outline=kept)
    slow = costly or contact.processes
    return learn(profile, *notes, width_multiple=multiple, slow_start=slow)


def _first_instances(
    lab: Lab, overrides: Mapping[str, Any], alone: bool
) -> tuple[Contact, int, float]:
    rig, started = lab.rig, own_time()
    first = Instance(rig)
    num_envs, multiple = _build_first(first)
    seconds = own_time() - started
    try:
        contact = meet(first, num_envs, lab.seed)
        single = overrides.get("single_instance", contact.declared.single_instance or None)
        if single and not alone:
            raise Avoided(SECOND_INSTANCE)
        if not alone:
            started = own_time()  # the first construction may have spent its time on imports
            try:
                build(second := Instance(rig), num_envs, SECOND_INSTANCE, anew=True)
                second.discard(orderly=True)
            except SubjectRaised:
                if single is None:
                    raise Avoided(SECOND_INSTANCE) from None
            seconds = own_time() - started
    except SubjectRaised as raised:
        raise cannot_build(raised) from None
    except NotExercised as skip:
        raise skip if isinstance(skip, Avoided) else CannotCheck(str(skip)) from None
    finally:
        first.discard(orderly=True)
    return contact, multiple, seconds


def _build_first(instance: Instance) -> tuple[int, int]:
    """Build it, and return its `num_envs` and the multiple that this had to be."""
    rig = instance.rig
    known, wanted, errors = rig.profile.traits.width_multiple, rig.settings.num_envs, []
    for multiple in [known or 1] if known or wanted else MULTIPLES:
        num_envs = wanted or USUAL.num_envs + -USUAL.num_envs % multiple
        try:
            build(instance, num_envs)
            return num_envs, multiple
        except SubjectRaised as raised:
            errors.append(raised)
            if isinstance(raised.error, CannotCheck):
                break
    raise cannot_build(errors[0])


def _try_options(lab: Lab) -> None:
    """A policy or a single env that does not work is the user's to fix, before any verdict."""
    settings = lab.rig.settings
    for option, name in (("--policy", settings.policy), ("--against", settings.against)):
        if name and not callable(lab.rig.source.load(name)):
            raise CannotCheck(f"{option}: {name.rpartition(':')[2]} is not a function or a class")
    try:
        if settings.against:
            lab.apart(partial(try_single, lab))
        if settings.policy:
            runs.scout(lab)
    except (runs.BadPolicy, BadSingleEnv) as error:
        raise CannotCheck(str(error)) from None
    except NotExercised:
        pass


def _generators(lab: Lab) -> Profile:
    profile = lab.rig.profile
    if profile.edition == 1 or profile.traits.functional or not (names := needs_global_seed(lab)):
        return profile
    traits = profile.traits
    if traits.seeding is not Seeding.NONE:
        traits = replace(traits, seeding=Seeding.SHARED, seed_list=False)
    note = "It draws from the global generators, so the kit seeds those."
    return replace(profile, traits=traits, seeded_globally=names, notes=(*profile.notes, note))


def _repeats(lab: Lab) -> Profile:
    twins = repeatability(lab).twins
    notes = {
        Twins.ROUNDING: "Its runs differ by rounding, so they are compared until that has grown.",
        Twins.NOISE: "Its runs do not repeat, so only what a single run shows is checked.",
    }
    told = [notes[twins]] if twins in notes else []
    return learn(lab.rig.profile, *told, deterministic=twins is Twins.EQUAL)


def _mode(lab: Lab) -> Profile:
    profile, observed = lab.rig.profile, observed_mode(lab)
    mode = observed or profile.declared.autoreset or Autoreset.NEXT_STEP
    profile = learn(profile, *filter(None, [runs.never_ends(lab)]))
    return replace(profile, traits=replace(profile.traits, autoreset=mode), observed_mode=observed)


def _finals(lab: Lab) -> Profile:
    rows = [seen for frame in runs.scout(lab).frames for seen in frame.rows if seen.ended]
    shown = not rows or any(seen.final is not None for seen in rows)
    return learn_finals(lab.rig.profile, lab.traits.autoreset, shown)


def _mask_form(lab: Lab) -> Profile:
    """The first form that a simulator on tensors neither refuses nor ignores."""
    profile = lab.rig.profile
    if profile.traits.mask_form is None and lab.outline.tensor_actions:
        for form in (MaskForm.TENSOR, MaskForm.INDICES):
            guess = learn(profile, mask_form=form)
            trial = Lab(replace(lab.rig, profile=guess, store=Store()))
            if not (try_mask(trial).error or mask_is_ignored(trial)):
                return guess
    return learn(profile, mask_form=MaskForm.ARRAY)


def _mask(lab: Lab) -> Profile:
    profile = lab.rig.profile
    if profile.traits.partial_reset is False:
        return profile
    if profile.traits.partial_reset:
        try_mask(lab)  # if it hangs, let it do so now and once
        return profile
    if try_mask(lab).error:
        return learn(profile, partial_reset=False)
    ignored = mask_is_ignored(lab)
    return replace(learn(profile, partial_reset=not ignored), ignores_mask=ignored)


def _statistics(lab: Lab) -> Profile:
    return learn(lab.rig.profile, episode_statistics=reports_statistics(lab))


def _pooling(lab: Lab) -> Profile:
    parts = {part.value for part in own_channels(lab)}
    pooled = [f"{name}s" for name in ("observation", "reward") if name not in parts]
    if not pooled:
        return lab.rig.profile
    note = (
        f"It scales its {' and '.join(pooled)} by running statistics, so these may depend on "
        "other rows and earlier episodes. "
        f"If that is a fault, pass --trait changes_{pooled[0]}=false."
    )
    return learn(lab.rig.profile, note, **{f"changes_{name}": True for name in pooled})


def _seeding(lab: Lab) -> Profile:
    if lab.traits.seeding is not None:
        return lab.rig.profile
    if not repeatability(lab).comparable:
        return learn(lab.rig.profile, seeding=Seeding.DISTINCT)
    if streams.seeds_by_offset(lab):
        return learn(lab.rig.profile, seeding=Seeding.OFFSET)
    own = streams.rows_have_streams(lab)
    return learn(lab.rig.profile, seeding=Seeding.DISTINCT if own else Seeding.SHARED)


def _seed_list(lab: Lab) -> Profile:
    if lab.traits.seed_list is not None:
        return lab.rig.profile
    if lab.traits.seeding in (Seeding.SHARED, Seeding.NONE) or lab.outline.team > 1:
        return learn(lab.rig.profile, seed_list=False)
    seeds = tuple(lab.seed + 3 * row for row in lab.rows)
    first, second = (lab.attempt([Reset(given)]) for given in (seeds, (*seeds[:-1], 1000)))
    if first.error or second.error:
        return learn(lab.rig.profile, seed_list=False)
    # NumPy takes a list as one long seed, and then each entry changes every row.
    changed = [not equal(first.at(0, row).point, second.at(0, row).point) for row in lab.rows]
    as_one = len(changed) > 1 and sum(changed) > 1 and lab.traits.seeding is Seeding.DISTINCT
    return learn(lab.rig.profile, seed_list=not as_one)
