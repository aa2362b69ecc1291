"""Runs clauses on a TensorDict subject in this process, which has already paid for torch."""

from dataclasses import replace
from functools import cache

from support.in_process import Surveyed
from vecspec.spec.clause import clauses
from vecspec.spec.clauses.needs import TENSORDICT

_ON_TEAMS = [item for item in clauses().values() if TENSORDICT in item.needs]
DEVICE_CLAUSES = [item.id for item in _ON_TEAMS if item.contract == "device"]
TEAM_CLAUSES = [item.id for item in _ON_TEAMS if item.contract != "device"]


@cache
def profile_of(target):
    profile = Surveyed(target).profile
    return replace(profile, traits=replace(profile.traits, slow_start=False))


def evidence(target, clause, *, like=None, device="cpu"):
    """`like` is a target with the same traits, whose survey can be reused."""
    return Surveyed(target, profile=profile_of(like or target), device=device).evidence(clause)


def breaches(found):
    """The messages of the failures in some evidence, by clause."""
    findings = [*found.findings, *found.suspects]
    return {finding.clause: finding.message for finding in findings}
