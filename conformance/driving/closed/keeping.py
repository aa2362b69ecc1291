"""Instances that are built once: a simulator that is costly to build, and compiled functions."""

from __future__ import annotations

from vecspec.conformance.driving.budget import EVERY_INSTANCE
from vecspec.spec.bench import Rig
from vecspec.spec.subject import Functional, Subject
from vecspec.spec.verdicts import NotExercised, Unsupported


def keep(rig: Rig, num_envs: int, subject: Subject) -> bool:
    """Keep a new instance for later runs, if it is of such a kind. True: it must stay open."""
    reused = bool(rig.profile.traits.reuse_instance)
    if reused or isinstance(subject, Functional):
        rig.source.kept.setdefault(num_envs, subject)
    return reused


def kept(rig: Rig, num_envs: int) -> Subject | None:
    """What stands in for a new instance."""
    found = rig.source.kept.get(num_envs)
    if isinstance(found, Functional):
        return found.fresh()
    if found is None and rig.source.kept and rig.profile.traits.reuse_instance:
        raise NotExercised(f"the one instance has another width: pass {EVERY_INSTANCE}")
    return found


def require_own_instance(rig: Rig) -> None:
    """For a check that misuses an instance, or closes it."""
    if rig.profile.traits.functional:
        raise Unsupported("needs a subject that holds its own state")
    if rig.profile.traits.reuse_instance:
        raise NotExercised(f"it would spoil the one instance: pass {EVERY_INSTANCE}")
