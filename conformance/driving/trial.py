"""A trial: one program on a fresh instance, and what the judge made of it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from vecspec.conformance.driving.rig import Rig, subject_traceback
from vecspec.conformance.driving.run import Run
from vecspec.conformance.driving.suggesting import suggested_trait
from vecspec.conformance.reports.table import describe_probes, tabulate
from vecspec.spec.blame import Blame, Cause, Channel, Feature, Situation, Topic, features, on
from vecspec.spec.clause import clauses
from vecspec.spec.probes.layouts import Kind, space_of
from vecspec.spec.program import Program
from vecspec.spec.verdicts import Avoided, Divergence, Finding, SubjectRaised


@dataclass(frozen=True)
class Trial:
    suspects: list[Finding]
    """Where the program left the model. Each one's clause is a guess until it has been shrunk."""
    held: set[Topic]
    """The topics that arose and were found right."""
    finished: bool
    raised_at: int | None
    """The number of calls that had returned when the subject raised."""
    blocked: str
    """Why it stopped short of a call that has hung or crashed before."""


def try_program(rig: Rig, program: Program, run: Run | None = None) -> Trial:
    """Run a program that is fitted to the subject. An adapter's own error is raised."""
    run, profile = run or Run(rig, program.probes), rig.profile
    present = features(program, profile.plain)
    blocked = _play(run, program, rig.blame.claimant(present, Channel.RAISED))
    raised_at = len(run.records) if run.raised else None
    building = Situation.CONSTRUCTION in run.situations
    if run.raised and building and Feature.UNLIKE_ROWS in present:
        # To refuse unlike rows at construction is as right as to keep them.
        channels = Channel.RAISED, Channel.OBSERVATION, Channel.OBSERVATION_DTYPE
        return Trial([], set(on(Feature.UNLIKE_ROWS, *channels)), False, raised_at, blocked)
    if run.raised and not _is_the_spaces_own(run.raised.error, program):
        tick = len(run.records) - building
        run.judge.note(Divergence(str(run.raised), None, tick, Channel.RAISED, run.situations))
    suspects = []
    if run.judge.distinct:
        every = clauses(profile.edition).values()
        blame = rig.blame.excusing({c.id for c in every if not c.concerns(profile.traits)})
        suspects = [_finding(run, program, blame, found) for found in run.judge.distinct.values()]
    judged = [finding for finding in suspects if finding.clause]
    return Trial(judged, _held(run, present), run.finished, raised_at, blocked)


def _play(run: Run, program: Program, suspected: str | None) -> str:
    """Make the calls, and say what blocked them. `suspected` would answer for a hang."""
    run.rig.monitor.running(program)
    try:
        if suspected and suspected in run.rig.avoid:
            raise Avoided(suspected)
        run.start()
        for call in program.calls:
            run.play(call)
            if run.judge.lost:
                break
        run.check_kept(run.records[:12] + run.records[12:][-4:])
        with suppress(Avoided):
            run.close()
        run.finished = not run.judge.lost
    except SubjectRaised as raised:
        if raised.in_adapter:
            raise
        run.raised = raised
    except Avoided as avoided:
        return str(avoided)
    finally:
        run.discard()
        run.rig.monitor.running(None)
    return ""


def _held(run: Run, present: set[Cause]) -> set[Topic]:
    held, wrong = run.judge.held(), run.judge.divergences
    if run.finished and Channel.OBSERVATION not in wrong:
        clean = {channel for _, channel in held if channel not in wrong}
        held |= {(cause, channel) for cause in present for channel in clean}
    if not run.raised and len(run.records) > 1:  # a reset and a step show a space accepted
        held |= {(kind, Channel.RAISED) for kind in Kind if kind in present}
    return held


def _is_the_spaces_own(error: BaseException, program: Program) -> bool:
    """Gymnasium cannot sample from every space that it allows, and a subject is free to try."""
    for probe in program.probes:
        try:
            space_of([probe.observation, probe.action]).sample()
        except Exception as refusal:
            return str(refusal) in subject_traceback(error)
    return False


def _finding(run: Run, program: Program, blame: Blame, found: Divergence) -> Finding:
    detail, plain, channel = "", run.rig.profile.plain, found.channel
    # A wrong call on a sub-env may show only in what a later call returns.
    late = channel in (Channel.STEPS, Channel.RESTARTS)
    length = len(run.records) if late else max(found.tick + 1, 1)
    shortened, lines = program.with_calls(program.calls[:length]), run.lines(length)
    if run.raised and channel is Channel.RAISED:
        detail = subject_traceback(run.raised.error)
        lines.append((run.raised.label, []))
    where = [f"call {found.tick + 1}"] * (found.tick >= 0)
    where += [f"row {found.row}"] * (found.row is not None)
    opening = found.message[:1].upper() + found.message[1:]
    message = f"At {', '.join(where)}: {found.message}" if where else opening
    causes = (*features(shortened, plain), *found.situations)
    return Finding(
        blame.owner(causes, channel),
        f"{message}.{describe_probes(shortened, plain)}{suggested_trait(run, found)}",
        tabulate(lines[:length], max(found.tick, 0), found.row),
        shortened,
        detail,
        channel=channel,
        claims=blame.claims(causes, channel),
    )
