"""Surveys a subject and runs single clauses in the test's own process, which is far cheaper."""

import copy
from contextlib import contextmanager

from gymnasium.vector import VectorEnv

from vecspec.conformance import jobs
from vecspec.conformance.driving.evidence import Evidence, gather_evidence
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.isolation.store import Store
from vecspec.conformance.loading import LoadedSource, load_source
from vecspec.conformance.search.shrink import shrink
from vecspec.conformance.survey.probes import survey
from vecspec.spec.bench import Profile, Settings
from vecspec.spec.clause import EDITION, clauses
from vecspec.spec.verdicts import Skip


@contextmanager
def tidy():
    """Undo what a subject writes into the metadata that all vector envs share."""
    metadata = copy.deepcopy(VectorEnv.metadata)
    try:
        yield
    finally:
        VectorEnv.metadata.clear()
        VectorEnv.metadata.update(metadata)


class Surveyed:
    """A target or a `make` that neither hangs nor crashes, and allows several instances.

    A `profile` that is already known saves the survey.
    """

    takes = "env_fns"

    def __init__(self, make, traits=None, profile=None, edition=EDITION, **settings):
        named = isinstance(make, str)
        self._source = load_source(make, "cpu") if named else LoadedSource(make, self.takes, False)
        self._settings, self._store = Settings(**{**self._source.defaults, **settings}), Store()
        if profile is None:
            with tidy():
                *_, profile = survey(self._rig(Profile(edition=edition)), traits or {})
        self.profile, self.traits = profile, profile.traits

    def _rig(self, profile, clause=""):
        return Rig(self._source, profile, self._settings, clause=clause, store=self._store)

    def evidence(self, clause):
        try:
            with tidy():
                return gather_evidence(
                    clauses(self.profile.edition)[clause], self._rig(self.profile, clause)
                )
        except Skip as skip:
            return Evidence(skip.verdict, str(skip))

    def sweep(self):
        """The evidence of the generated programs."""
        return next(jobs.sweep(self._rig(self.profile)))

    def verdict(self, clause):
        """The verdict from the clause's own witnesses, without generated programs."""
        evidence, rig = self.evidence(clause), self._rig(self.profile, clause)
        suspects = (d for d in evidence.suspects if clause in d.claims | {d.clause})
        blamed = ([found, *shrink(rig, found)][-1].clause for found in suspects)
        shown = clause in {finding.clause for finding in evidence.findings} or clause in blamed
        return "fail" if shown else evidence.verdict

    def failures(self):
        """The message of each clause whose own check fails, and the number of those that pass."""
        every = [self.evidence(clause) for clause in clauses(self.profile.edition)]
        found = {finding.clause: finding.message for one in every for finding in one.findings}
        return found, sum(one.verdict == "pass" for one in every)


class Closed(Surveyed):
    takes = "num_envs"
