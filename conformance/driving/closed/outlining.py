"""First contact with a closed subject: its spaces, its rows, and the arguments that it takes."""

from __future__ import annotations

import copy
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from vecspec.conformance.driving.closed.session import Session, build, count_rows
from vecspec.conformance.driving.instance import Instance
from vecspec.conformance.driving.reading import contents
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.isolation.processes import descendants, own_time
from vecspec.spec.blame import Situation
from vecspec.spec.closed.actions import Actions
from vecspec.spec.closed.lab import Outline
from vecspec.spec.closed.single_run.audit import tensors_in
from vecspec.spec.subject import HasSpaces, Output, Subject
from vecspec.spec.traits import Seeding, Traits
from vecspec.spec.values import row_of, snapshot
from vecspec.spec.verdicts import Avoided, Blocked, NotExercised, SubjectRaised


@dataclass(frozen=True)
class Contact:
    outline: Outline
    declared: Traits
    tensors: bool
    takes_seed: bool
    processes: bool
    seconds: float
    """What the first reset took."""


def first_contact(rig: Rig, num_envs: int, seed: int) -> Contact:
    instance = Instance(rig)
    try:
        build(instance, num_envs)
    except SubjectRaised as raised:
        raise Blocked(f"a call failed first: {raised}") from None
    try:
        return meet(instance, num_envs, seed)
    finally:
        instance.discard(orderly=True)


def meet(instance: Instance, num_envs: int, seed: int) -> Contact:
    """A call that fails here is passed over. It fails again in the run that reports it."""
    rig, subject = instance.rig, instance.subject
    if not isinstance(subject, HasSpaces):
        raise NotExercised("the subject declares no spaces, so the kit cannot draw actions for it")
    with rig.calling("reading the spaces"):
        shown, declared = subject.spaces(), subject.traits
        outline = Outline(num_envs, shown, _example(shown.single_observation))
    started = own_time()
    unseeded = Seeding.NONE in (declared.seeding, rig.profile.traits.seeding)
    output, takes_seed = _first_reset(instance, None if unseeded else seed)
    seconds = own_time() - started
    tensors = declared.tensors or bool(output and tensors_in(output.observations))
    width = output and count_rows(snapshot(contents(output)))
    if width and width > num_envs and width % num_envs == 0:
        outline = replace(outline, team=width // num_envs)
    if output and outline.like is None and width:
        outline = replace(outline, like=row_of(snapshot(output.observations), 0, width))
    outline = replace(outline, workers=bool(descendants()))
    if tensors and output:
        outline = _with_tensors(rig, subject, outline, output)
        with rig.calling("reading the traits"):
            declared = subject.traits  # an adapter may know more once it has seen a step
    return Contact(outline, declared, tensors, takes_seed, outline.workers, seconds)


def _example(space: Any) -> Any:
    """A value of the space. A Box cannot be sampled where a bound is the largest int64."""
    if isinstance(space, spaces.Dict):
        return {key: _example(part) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_example, space.spaces))
    if isinstance(space, spaces.Box):
        return np.clip(np.zeros_like(space.low), space.low, space.high)
    return None if space is None else copy.deepcopy(space).sample()


def _first_reset(instance: Instance, seed: int | None) -> tuple[Output | None, bool]:
    """Its output, and whether a seed is taken: one that is refused or warned about is not."""
    for given in dict.fromkeys((seed, None)):
        with suppress(SubjectRaised, Avoided), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            with instance.guard(f"reset(seed={given})", instance.blame(Situation.FULL_RESET)):
                output = instance.subject.reset(given, None, None)
            told = (str(warning.message).lower() for warning in caught)
            excuses = ("ignor", "no effect", "not support", "construct", "creat")
            warned = any("seed" in text and any(word in text for word in excuses) for text in told)
            return output, given is not None and not warned
    return None, seed is not None


def _with_tensors(rig: Rig, subject: Subject, outline: Outline, output: Output) -> Outline:
    """A subject that returns tensors is given tensors, unless it takes only arrays."""
    session = Session(rig, replace(outline, tensor_actions=True), outline.num_envs)
    session.subject, session.observations = subject, output.observations
    step = Actions(outline.spaces.single_action, 0).act(range(session.width), 1)
    for tensors in (True, False):
        session.outline = replace(outline, tensor_actions=tensors)
        with suppress(SubjectRaised, Avoided):
            session.do(step)
            return session.outline
    return replace(outline, tensor_actions=True)
