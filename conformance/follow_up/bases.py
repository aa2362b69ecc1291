"""Runs a subject's failure on a library class that the subject extends or wraps."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.follow_up.recipes import Recipe
from vecspec.conformance.isolation.handle import Outcome
from vecspec.conformance.isolation.store import Store
from vecspec.conformance.jobs import Job
from vecspec.conformance.loading import LoadedSource
from vecspec.conformance.runner import Runner
from vecspec.spec.program import Reset
from vecspec.spec.verdicts import Finding


class Base(Runner):
    """It has a survey of its own, since the subject may declare or do what the base does not.

    Its jobs run on the subject's host, which has the library imported.
    """

    def __init__(self, subject: Runner, recipe: Recipe, takes: str) -> None:
        traits = {"slow_start": subject.profile.traits.slow_start}
        super().__init__(subject.target, replace(subject.options, traits=traits), [])
        self.host, self.recipe, self._takes = subject.host, recipe, takes
        self._may_die, self._given_up = False, False

    def fails_alike(self, finding: Finding) -> bool:
        """False as well if it cannot be built, or hangs or crashes where the subject did not."""
        if self._given_up:
            return False
        try:
            self.survey()
            self._may_die = finding.fatal
            if finding.program:
                evidence = self.rerun(finding.program, finding.clause)
            else:
                evidence = self._found(self._clauses[finding.clause])
        except CannotCheck:
            self._given_up = True
            return False
        theirs = (*evidence.findings, *evidence.suspects)
        return any(self._alike(finding, found) for found in theirs)

    def _alike(self, ours: Finding, theirs: Finding) -> bool:
        """Whether the same clause broke at the same call and row, with the same wrong value."""
        recipe, first = self.recipe, ours.program.calls[0] if ours.program else None
        # Values tell nothing without a seed, and other sub-envs show it elsewhere as well.
        other_rows = recipe.takes_rows and self._takes == "num_envs"
        other_values = other_rows or (isinstance(first, Reset) and first.seed is None)
        # An error may quote the class of the env that raises it, or an address.
        names = (re.escape(name) for name in (recipe.stands_for, recipe.name.rpartition(".")[2]))
        incidental = [rf"\b({'|'.join(names)}|0x\w+)\b", " The probes.*"]
        incidental += ["expected.*"] * other_values
        incidental += [r"^At call \d+", r"the \w+ differs.*"] * other_rows
        gists = {re.sub("|".join(incidental), "", one.message) for one in (ours, theirs)}
        answers = ours.clause in (theirs.clause, theirs.unless, *theirs.claims)
        return answers and ours.channel is theirs.channel and len(gists) == 1

    def _send(self, job: Job) -> Outcome:
        arguments = (self.recipe, self._takes, job.work, *job.arguments)
        outcome = self.host.run(replace(job, work=on_base, arguments=arguments))
        if outcome.death and not self._may_die:
            raise CannotCheck(f"{self.recipe.name} {outcome.death.how}")
        return outcome


def on_base(
    rig: Rig, recipe: Recipe, takes: str, work: Callable[..., Iterator[Any]], *arguments: Any
) -> Iterator[Any]:
    source = LoadedSource(recipe.maker(takes), takes, takes_device=False)
    # `--against` and `--policy` are for the user's sub-envs, which a base does not get.
    settings = (
        replace(rig.settings, against=None, policy=None) if recipe.takes_rows else rig.settings
    )
    return work(replace(rig, source=source, settings=settings, store=Store()), *arguments)
