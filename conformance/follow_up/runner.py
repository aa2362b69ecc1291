"""A runner whose reports also say which failures are inherited, and hold stand-alone scripts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.follow_up.bases import Base
from vecspec.conformance.follow_up.construction import Construction, examine
from vecspec.conformance.follow_up.standalone.confirming import find_script
from vecspec.conformance.isolation.handle import Outcome
from vecspec.conformance.jobs import Job
from vecspec.conformance.results import SubjectReport
from vecspec.conformance.runner import Runner
from vecspec.spec.clause import Clause
from vecspec.spec.traits import Rows
from vecspec.spec.verdicts import Finding

_STALL_SECONDS = 5.0
"""A call that has hung before is taken to hang again after this long, and ten starts."""
_TAKES = {Rows.TENSORDICT: "td_env_fns", Rows.PETTINGZOO: "pz_env_fns"}


class FollowingUp(Runner):
    """Whatever goes wrong in following up loses only the name of a base, or the shorter script."""

    _scripts_die = False

    def report(self, items: Sequence[Clause] | None = None) -> SubjectReport:
        report = super().report(items)
        for result in (*report.results, *report.outside):
            if result.finding:
                follow_up = partial(self._follow_up, result.finding)
                result.inherited, result.standalone = self._store.get(f"{result.id}?", follow_up)
        return report

    def _follow_up(self, finding: Finding) -> tuple[str | None, str | None]:
        if self.host.cut_short:
            return None, None
        self.progress(f"following up {finding.clause}")
        names = (base.recipe.name for base in self._bases if base.fails_alike(finding))
        return next(names, None), self._script(finding)

    @cached_property
    def _construction(self) -> Construction:
        traits, job = self.profile.traits, Job(examine, (self.target,), self.profile)
        built_in = ":" not in self.target.location
        if traits.loop or traits.single_instance or traits.reuse_instance:
            return Construction()  # another instance is not to be had, or costs too much
        if built_in and (traits.closed or traits.tensordict):
            return Construction()
        return self._store.get("construction", lambda: self._try(job).value or Construction())

    @cached_property
    def _bases(self) -> list[Base]:
        traits = self.profile.traits
        # A library that speaks TensorDict may want the sub-envs in its own form.
        rows = dict.fromkeys(
            [_TAKES.get(traits.rows, "env_fns"), *["td_env_fns"] * traits.tensordict]
        )
        return [
            Base(self, recipe, takes)
            for recipe in self._construction.bases
            for takes in (["num_envs"] if traits.closed or not recipe.takes_rows else rows)
        ]

    def _script(self, finding: Finding) -> str | None:
        if not finding.program or self._scripts_die or not (entry := self._construction.entry):
            return None
        job = Job(find_script, (entry, finding, self.options.timeout), self.profile)
        if not finding.fatal:
            outcome = self._try(job)
            self._scripts_die = outcome.death is not None  # each would cost a timeout
            return outcome.value  # type: ignore[no-any-return]
        seconds = _STALL_SECONDS + 10 * self.profile.start_seconds
        outcome = self._try(replace(job, most_seconds=seconds))
        confirmed = outcome.death and f"`{outcome.death.beat.label}`" in finding.message
        return outcome.value if confirmed else None

    def _try(self, job: Job) -> Outcome:
        try:
            return self._send(replace(job, avoid=frozenset(self._deaths)))
        except CannotCheck:
            return Outcome()
