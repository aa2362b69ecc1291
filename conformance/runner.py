"""The runner: takes one subject from its survey to a result for each clause.

Most clauses are checked by programs that the model judges. Whichever program shows a divergence,
it is shrunk and reported under the clause that answers for it, so those clauses share one pool.
"""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from vecspec.conformance import jobs
from vecspec.conformance.driving.budget import Budget
from vecspec.conformance.driving.evidence import Evidence, read_off
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.isolation.handle import INTERRUPTED, Host, Outcome
from vecspec.conformance.isolation.store import Store
from vecspec.conformance.isolation.supervisor import Death
from vecspec.conformance.jobs import Job
from vecspec.conformance.options import Options
from vecspec.conformance.reports.table import modelled, tabulate
from vecspec.conformance.results import Result, SubjectReport
from vecspec.conformance.search.shrink import shrink
from vecspec.conformance.survey.probes import survey
from vecspec.conformance.targets import Target
from vecspec.spec.bench import Profile
from vecspec.spec.blame import Channel, Situation, features
from vecspec.spec.clause import EDITION, MUST, Clause, blame_in, clauses
from vecspec.spec.program import Program
from vecspec.spec.verdicts import Avoided, Basis, Finding, Line, Skip, Unsupported, Verdict

SWEEP = "generated programs"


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
        self.target, self.options, self._asked = target, options, selected
        self.host = Host(target, options)
        self.progress: Callable[[str], None] = lambda label: None
        self._store = store or Store()
        self._clauses = clauses(options.edition)
        self._deaths: Counter[str] = Counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)

    @property
    def selected(self) -> list[Clause]:
        """Those of the clauses that were asked for which are about this kind of subject."""
        return [item for item in self._asked if item.for_loops == self.profile.traits.loop]

    def report(self, items: Sequence[Clause] | None = None) -> SubjectReport:
        """The report on some of the selected clauses, or on all."""
        items = self.selected if items is None else items
        results = [self.result(item) for item in items]
        pool = self._pool if any(item.answers_for for item in items) else _Pool()
        met = [f for r in results if not r.serious for f in self._found(r.clause).findings]
        deaths = [f for f in (*pool.findings.values(), *met) if f.fatal and not self._counts(f)]
        outside = {finding.clause: finding for finding in deaths}
        for result in results:
            result.seconds = self._seconds[result.id]
            if blockers := self._blockers(result):
                result.reason += f" (outside the selection: {', '.join(blockers)})"
                outside = blockers | outside
        notes = [*self.profile.notes, *pool.notes]
        if (edition := self.options.edition) < EDITION:
            notes.append(
                f"This is edition {edition}, and edition {EDITION} exists. Select it with "
                f"--edition, or with the line `edition {EDITION}` in a known-failures file."
            )
        if self.host.cut_short:
            notes.append("It was interrupted: a pass may yet fail, and blame may yet move.")
        failures = [self._failure(finding) for finding in outside.values()]
        spent = sum(self._seconds.values())
        return SubjectReport(
            self.target, self.options, self.profile, results, notes, failures, spent
        )

    def result(self, item: Clause) -> Result:
        pool = self._pool if item.answers_for else _Pool()
        evidence = self._found(item)
        own = [found for found in evidence.findings if found.clause == item.id and not found.unless]
        if item.id in pool.findings:
            own.insert(0, pool.findings[item.id])
        elif not own and not item.answers_for:
            # What the clause that it was blamed on does not show is this clause's.
            own += [f for f in evidence.findings if not self._shown_by_its_clause(f)]
        if own:
            return self._failure(replace(own[0], clause=item.id), evidence)
        if pool.error and evidence.verdict is Verdict.PASS:
            evidence = Evidence(Verdict.ERROR, pool.error)
        result = Result(item.id, evidence.verdict, evidence.reason, evidence.basis)
        return replace(result, edition=self.options.edition, blocked=evidence.blocked)

    def _failure(self, finding: Finding, evidence: Evidence | None = None) -> Result:
        basis = Basis.MODEL if finding.channel else Basis.SINGLE_RUN
        if evidence and evidence.verdict is Verdict.FAIL and finding in evidence.findings:
            basis = evidence.basis or basis
        edition = self.options.edition
        return Result(finding.clause, Verdict.FAIL, "", basis, finding, edition=edition)

    def _counts(self, death: Finding) -> bool:
        """Whether the result of a selected clause fails the check for this hang or crash."""
        named = (item for item in self.selected if item.id in (death.clause, death.unless))
        return any(self.result(item).serious for item in named)

    def _blockers(self, result: Result) -> dict[str, Finding]:
        """The faults outside the selection that may have kept a clause from being exercised."""
        ids = self._clauses.keys() - {item.id for item in self.selected}
        if not (ids and result.blocked):
            return {}
        faults = [f for f in self._surveyed[1] if f.clause in result.reason]
        faults += self._faults([result.clause])
        if not faults and not any(self.result(item).finding for item in self.selected):
            # The check could not tell whose fault it met.
            faults = self._faults([item for item in self._clauses.values() if item.id in ids])
        return {fault.clause: fault for fault in reversed(faults) if fault.clause in ids}

    def _faults(self, items: Sequence[Clause]) -> list[Finding]:
        evidence = [self._found(item) for item in items]
        explain = partial(self._explain, [found for one in evidence for found in one.suspects])
        shrunk = self._store.get(repr([item.id for item in items]), explain)
        return [*shrunk, *(found for one in evidence for found in one.findings)]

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
        job = Job(survey, (self.options.traits,), unknown)
        construction = blame_in(unknown.edition).owner([Situation.CONSTRUCTION], Channel.RAISED)
        while True:
            try:
                outcome = self._send(job)
            except CannotCheck as error:
                return error
            death = outcome.death
            building = death and outcome.value is None and death.beat.blame in ("", construction)
            if self.host.cut_short:
                return unknown, findings
            if death and not building and death.beat.blame not in ("", *job.avoid):
                findings.append(self._fatal(outcome, "", outcome.value or unknown))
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

    def _found(self, item: Clause) -> Evidence:
        return self._store.get(item.id, partial(self._check, item))

    def _check(self, item: Clause) -> Evidence:
        traits = self.profile.traits
        if self.host.cut_short:
            return Evidence(Verdict.NOT_RUN, INTERRUPTED)
        try:
            item.checks_for(traits)
        except Unsupported as skip:
            return Evidence.skipped(skip)
        if self.profile.summary:
            return read_off(item, self.profile.summary)
        self.progress(item.id)
        return self._evidence(Job(jobs.check_clause, (), self.profile, item.id))

    def _sweep(self) -> Evidence:
        self.progress(SWEEP)
        return self._evidence(Job(jobs.sweep, (), self.profile))

    def _run(self, job: Job) -> Outcome:
        # One death may be a matter of one program. After two, such calls are not made again.
        avoid = job.avoid | {blame for blame, count in self._deaths.items() if count > 1}
        if job.clause and not self._clauses[job.clause].answers_for:
            avoid -= {job.clause}  # no pool reports for it, so it must meet its own fault
        return self._send(replace(job, avoid=avoid))

    def _send(self, job: Job) -> Outcome:
        start = time.monotonic()
        outcome = self.host.run(job)
        self._seconds[job.clause] += time.monotonic() - start
        return outcome

    def _evidence(self, job: Job) -> Evidence:
        """Run a job to its end, again without the calls that hang or crash on other clauses."""
        fatal: list[Finding] = []
        while (outcome := self._run(job)).death and outcome.death.beat.label:
            fatal.append(self._fatal(outcome, job.clause, self.profile))
            blame = fatal[-1].clause
            if outcome.death.beat.blame:
                self._deaths[blame] += 1
            if blame in (job.clause, *job.avoid):
                return Evidence.skipped(Avoided(fatal[-1].unless or blame), fatal)
            job = replace(job, avoid=job.avoid | {blame})
        evidence = outcome.value or Evidence()
        if isinstance(outcome.raised, CannotCheck):
            raise CannotCheck(f"target {self.target.name}: {outcome.raised}")
        if isinstance(outcome.raised, Skip):
            evidence = Evidence.skipped(outcome.raised)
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
        finding = Finding(clause, message, detail=death.output, fatal=True)
        return Evidence(Verdict.FAIL, findings=[finding])

    def _fatal(self, outcome: Outcome, clause: str, profile: Profile) -> Finding:
        death, program = outcome.death, outcome.program
        assert death is not None
        beat = death.beat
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
        blamed = self._clauses[finding.clause]
        names = {finding.clause, finding.unless}
        if blamed.answers_for and names & self._pool.findings.keys():
            return True
        # Its check is not in the pool if it was not selected.
        own = self._found(blamed).findings
        return any(not blamed.answers_for or found.clause in names for found in own)

    def pool_work(self) -> dict[str, Callable[[], Evidence]]:
        """The jobs whose divergences are pooled, by name."""
        traits = self.profile.traits
        # Every witness runs, so that a verdict does not depend on -k, unless that is too slow.
        quick = not Budget(self.profile).follows_selection
        members = [c for c in (self.options.clauses() if quick else self.selected) if c.answers_for]
        work: dict[str, Callable[[], Evidence]] = {c.id: partial(self._check, c) for c in members}
        return work if traits.closed or not traits.lockstep else {**work, SWEEP: self._sweep}

    @cached_property
    def _pool(self) -> _Pool:
        work = self.pool_work()
        evidence = self._store.get_all(work)
        findings = [*self._surveyed[1], *(f for one in evidence for f in one.findings)]
        plain = {finding.clause for finding in findings if finding.fatal and not finding.unless}
        findings = [finding for finding in findings if finding.unless not in plain]
        suspects = [found for one in evidence for found in one.suspects]
        findings += self._store.get("shrunk", partial(self._explain, suspects))
        pool = _Pool()
        for finding in sorted(findings, key=self._rank):
            pool.findings.setdefault(finding.clause, finding)
        if SWEEP in work and evidence[-1].verdict is Verdict.ERROR:
            pool.error = evidence[-1].reason
        elif SWEEP in work and evidence[-1].reason not in ("", INTERRUPTED):
            pool.notes.append(evidence[-1].reason)
        return pool

    def _explain(self, suspects: list[Finding]) -> list[Finding]:
        """Shrink the smallest divergence of each kind."""
        kinds: dict[Any, Finding] = {}
        for found in sorted(suspects, key=lambda found: found.size):
            kinds.setdefault((found.channel, found.claims), found)
        shrunk: list[Finding] = []
        deaths: list[Finding] = []
        for found in kinds.values():
            if not any(_accounts_for(known, found) for known in shrunk):
                self.progress(f"shrinking {found.clause}")
                outcome = self._run(Job(shrink, (found,), self.profile))
                shrunk.append(outcome.value or found)
                if outcome.death and outcome.death.beat.label:
                    deaths.append(self._fatal(outcome, found.clause, self.profile))
        return shrunk + deaths

    def _rank(self, finding: Finding) -> tuple[bool, tuple[float, int]]:
        """The shortest comes first, unless it would hide a death behind a mere SHOULD."""
        program, level = finding.program, self._clauses[finding.clause].level
        length = (len(program.calls), program.width) if program else (math.inf, 0)
        return level is not MUST and not finding.fatal, length


def _accounts_for(known: Finding, found: Finding) -> bool:
    """Whether `found` has all that it takes to show the fault that `known` shows."""
    if known.channel is not found.channel or not known.claims <= found.claims:
        return False
    assert known.program and found.program
    # A fault without a particular cause may still need a long episode or a wide batch.
    small = len(known.program.calls) <= 3 and known.program.width <= 3
    return bool(known.claims) or small or known.program.width == found.program.width > 3
