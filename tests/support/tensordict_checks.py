"""Runs clauses on a TensorDict subject in this process, which has already paid for torch."""

from dataclasses import replace
from functools import cache

from support.in_process import Surveyed
from vecspec.spec.clause import clauses


def written_in(*modules):
    """The ids of the clauses in these modules under `vecspec.spec.clauses`."""
    names = tuple(f"vecspec.spec.clauses.{module}" for module in modules)
    return [c.id for c in clauses().values() if c.check and c.check.__module__.startswith(names)]


@cache
def profile_of(target):
    profile = Surveyed(target).profile
    return replace(profile, traits=replace(profile.traits, slow_start=False))


def evidence(target, clause, *, like=None, device="cpu"):
    """`like` is a target with the same traits, whose survey can be reused."""
    return Surveyed(target, profile=profile_of(like or target), device=device).evidence(clause)


def breaches(found):
    """The messages of the failures in some evidence, by clause."""
    findings = [*found.findings, *(divergence.finding for divergence in found.divergences)]
    return {finding.clause: finding.message for finding in findings}
