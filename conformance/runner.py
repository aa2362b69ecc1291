"""The runner: takes one subject from its survey to a result for each clause.

Most clauses are checked by programs that the model judges. Whichever program shows a divergence,
it is shrunk and reported under the clause that answers for it, so those clauses share one pool.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from vecspec.conformance import jobs
from vecspec.conformance.driving.budget import Budget
from vecspec.conformance.driving.evidence import Evidence
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.isolation.child import Death, Outcome
from vecspec.conformance.isolation.handle import Host
from vecspec.conformance.isolation.store import Store
from vecspec.conformance.jobs import Job
from vecspec.conformance.options import Options
from vecspec.conformance.reports.table import modelled, tabulate
from vecspec.conformance.results import Result, SubjectReport
from vecspec.conformance.search.shrink import shrink
from vecspec.conformance.survey.probes import survey
from vecspec.conformance.targets import Target
from vecspec.spec.bench import Profile
from vecspec.spec.blame import Channel, Situation, features
from vecspec.spec.clause import Clause, blame_in, clauses
from vecspec.spec.program import Program
from vecspec.spec.verdicts import Avoided, Finding, Line, Skip, Unsupported, Verdict

SWEEP = "generated programs"
FIRST_BUILD_SECONDS = 30.0


@dataclass
class _Pool:
    findings: dict[str, Finding] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: str | None = None


class Runner:
    def __init__(
        self,
        target: Target,
        options: Options,
        selected: Sequence[Clause],
        store: Store | None = None,
    ) -> None:
        self.target, self.options, self.selected = target, options, selected
        self.host = Host(target, options.settings, options.timeout)
        self.progress: Callable[[str], None] = lambda label: None
        self._store = store or Store()
        self._deaths: Counter[str] = Counter()

    def report(self) -> SubjectReport:
        results = [self.result(item) for item in self.selected]
        notes = self.notes(self.selected)
        return SubjectReport(self.target, self.options, self.profile, results, notes)

    def notes(self, items: Sequence[Clause]) -> list[str]:
        """What a reader of these clauses' verdicts should know."""
        pooled = any(item.answers_for for item in items)
        return [*self.profile.notes, *(self._pool.notes if pooled else ())]

    def result(self, item: Clause) -> Result:
        pool = self._pool if item.answers_for else _Pool()
        evidence = self._store.get(item.id, partial(self._check, item))
        own = [found for found in evidence.findings if found.clause == item.id and not found.unless]
        if item.id in pool.findings:
            own.insert(0, pool.findings[item.id])
        elif not own and not item.answers_for:
            # A hang or crash that the clause it was blamed on does not show is this clause's.
            own += [f for f in evidence.findings if f.fatal and not self._shown_by_its_clause(f)]
        if own:
            return Result(item.id, Verdict.FAIL, finding=replace(own[0], clause=item.id))
        if pool.error and evidence.verdict is Verdict.PASS:
            return Result(item.id, Verdict.ERROR, pool.error)
        return Result(item.id, evidence.verdict, evidence.reason)

    def rerun(self, program: Program, clause: str) -> Evidence:
        return self._evidence(Job(jobs.run_program, (program,), self.profile, clause))

    def survey(self) -> Profile:
        """Raises `CannotCheck` if the target cannot be loaded or built."""
        return self._surveyed[0]

    @property
    def profile(self) -> Profile:
        return self.survey()

    @cached_property
    def _surveyed(self) -> tuple[Profile, list[Finding]]:
        self.progress("survey")
        surveyed = self._store.get("survey", self._survey)
        if isinstance(surveyed, CannotCheck):
            raise surveyed
        return surveyed

    def _survey(self) -> tuple[Profile, list[Finding]] | CannotCheck:
        findings: list[Finding] = []
        unknown = Profile(edition=self.options.edition)
        job = Job(survey, (self.options.traits,), unknown, timeout=self.options.timeout)
        construction = blame_in(unknown.edition).owner([Situation.CONSTRUCTION], Channel.RAISED)
        while True:
            try:
                outcome = self.host.run(job)
            except CannotCheck as error:
                return error
            death = outcome.death
            building = death and outcome.value is None and death.beat.blame in ("", construction)
            if death and building and death.hung and job.timeout < FIRST_BUILD_SECONDS:
                job = replace(job, timeout=FIRST_BUILD_SECONDS)  # it may still have been importing
            elif death and not building and death.beat.blame not in ("", *job.avoid):
                findings.append(self._fatal(death, "", outcome.value or unknown))
                self._deaths[findings[-1].clause] += 1
                job = replace(job, avoid=job.avoid | {death.beat.blame})
            elif isinstance(outcome.raised, Avoided) and outcome.raised.args[0] not in job.avoid:
                job = replace(job, avoid=job.avoid | {outcome.raised.args[0]})
            elif outcome.value is None or outcome.error or isinstance(outcome.raised, CannotCheck):
                died = death and f"{death.beat.label or 'the kit'} {death.how}\n{death.output}"
                cause = outcome.raised or died or f"the kit or the adapter broke:\n{outcome.error}"
                return CannotCheck(f"target {self.target.name}: {cause}".strip())
            else:
                return outcome.value, findings

    def _check(self, item: Clause) -> Evidence:
        try:
            item.checks_for(self.profile.traits)
        except Unsupported as skip:
            return Evidence(skip.verdict, str(skip))
        self.progress(item.id)
        return self._evidence(Job(jobs.check_clause, (), self.profile, item.id))

    def _sweep(self) -> Evidence:
        self.progress(SWEEP)
        return self._evidence(Job(jobs.sweep, (), self.profile))

    def _run(self, job: Job) -> Outcome:
        # One death may be a matter of one program. After two, such calls are not made again.
        avoid = job.avoid | {blame for blame, count in self._deaths.items() if count > 1}
        if job.clause and not clauses()[job.clause].answers_for:
            avoid -= {job.clause}  # no pool reports for it, so it must meet its own fault
        return self.host.run(replace(job, avoid=avoid, timeout=self.options.timeout))

    def _evidence(self, job: Job) -> Evidence:
        """Run a job to its end, again without the calls that hang or crash on other clauses."""
        fatal: list[Finding] = []
        while (outcome := self._run(job)).death and outcome.death.beat.label:
            fatal.append(self._fatal(outcome.death, job.clause, self.profile))
            blame = fatal[-1].clause
            if outcome.death.beat.blame:
                self._deaths[blame] += 1
            if blame in (job.clause, *job.avoid):
                return Evidence(reason=f"blocked by {fatal[-1].unless or blame}", findings=fatal)
            job = replace(job, avoid=job.avoid | {blame})
        evidence = outcome.value or Evidence()
        if isinstance(outcome.raised, CannotCheck):
            raise CannotCheck(f"target {self.target.name}: {outcome.raised}")
        if isinstance(outcome.raised, Skip):
            evidence = Evidence(outcome.raised.verdict, str(outcome.raised))
        elif outcome.death:
            evidence = self._died_between_calls(outcome.death, job.clause)
        elif outcome.error:
            evidence = Evidence(Verdict.ERROR, outcome.error)
        return replace(evidence, findings=[*evidence.findings, *fatal])

    def _died_between_calls(self, death: Death, clause: str) -> Evidence:
        """Only the subject's memory or threads can crash the kit's plain Python."""
        if death.hung or not clause:
            return Evidence(
                Verdict.ERROR, f"Between two calls, the kit {death.how}\n{death.output}"
            )
        message = f"Between two calls, the subject or a value that it returned {death.how}."
        return Evidence(Verdict.FAIL, findings=[Finding(clause, message, detail=death.output)])

    def _fatal(self, death: Death, clause: str, profile: Profile) -> Finding:
        beat, program = death.beat, death.program
        lines: list[Line] = [(beat.label, [])]
        if program is not None:
            before = program.with_calls(program.calls[: max(beat.tick, 0)])
            lines = [*modelled(profile.traits, before), *lines]
            program = program.with_calls(program.calls[: max(beat.tick + 1, 1)])
        message = f"The call `{beat.label}` {death.how}."
        table = tabulate(lines, len(lines) - 1)
        finding = Finding(beat.blame or clause, message, table, program, death.output, fatal=True)
        # It cannot be shrunk, so a feature is suspected until a plain program dies the same way.
        causes = features(program, profile.plain) if program else ()
        suspect = blame_in(profile.edition).claimant(causes, Channel.RAISED)
        return replace(finding, clause=suspect, unless=finding.clause) if suspect else finding

    def _shown_by_its_clause(self, finding: Finding) -> bool:
        blamed = clauses()[finding.clause]
        if not blamed.answers_for:
            return bool(self._store.get(blamed.id, partial(self._check, blamed)).findings)
        return bool({finding.clause, finding.unless} & self._pool.findings.keys())

    def pool_work(self) -> dict[str, Callable[[], Evidence]]:
        """The jobs whose divergences are pooled, by name."""
        traits = self.profile.traits
        # Every witness runs, so that a verdict does not depend on -k, unless that is too slow.
        quick = not Budget(self.profile).follows_selection
        members = [c for c in (self.options.clauses() if quick else self.selected) if c.answers_for]
        work: dict[str, Callable[[], Evidence]] = {c.id: partial(self._check, c) for c in members}
        return work if traits.closed else {**work, SWEEP: self._sweep}

    @cached_property
    def _pool(self) -> _Pool:
        work = self.pool_work()
        evidence = self._store.get_all(work)
        findings = [*self._surveyed[1], *(f for one in evidence for f in one.findings if f.fatal)]
        plain = {finding.clause for finding in findings if not finding.unless}
        findings = [finding for finding in findings if finding.unless not in plain]
        suspects = [found for one in evidence for found in one.suspects]
        findings += self._store.get("shrunk", partial(self._explain, suspects))
        pool = _Pool()
        for finding in sorted(findings, key=_length):
            pool.findings.setdefault(finding.clause, finding)
        if SWEEP in work and evidence[-1].verdict is Verdict.ERROR:
            pool.error = evidence[-1].reason
        elif SWEEP in work and evidence[-1].reason:
            pool.notes.append(evidence[-1].reason)
        return pool

    def _explain(self, suspects: list[Finding]) -> list[Finding]:
        """Shrink the smallest divergence of each kind."""
        kinds: dict[Any, Finding] = {}
        for found in sorted(suspects, key=lambda found: found.size):
            kinds.setdefault((found.channel, found.claims), found)
        shrunk: list[Finding] = []
        for found in kinds.values():
            if not any(_accounts_for(known, found) for known in shrunk):
                self.progress(f"shrinking {found.clause}")
                outcome = self._run(Job(shrink, (found,), self.profile))
                shrunk.append(outcome.value or found)
        return shrunk


def _length(finding: Finding) -> tuple[int, int]:
    return (len(finding.program.calls), finding.program.width) if finding.program else (10**9, 0)


def _accounts_for(known: Finding, found: Finding) -> bool:
    """Whether `found` has all that it takes to show the fault that `known` shows."""
    if known.channel is not found.channel or not known.claims <= found.claims:
        return False
    assert known.program and found.program
    # A fault without a particular cause may still need a long episode or a wide batch.
    small = len(known.program.calls) <= 3 and known.program.width <= 3
    return bool(known.claims) or small or known.program.width == found.program.width > 3
