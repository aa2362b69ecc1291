"""A trial: one program on a fresh instance, and the divergences from the model that it shows."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from vecspec.spec.clause import claimant, clauses, owner
from vecspec.spec.features import describe_probes, features
from vecspec.spec.finding import Avoided, Finding, SubjectRaised
from vecspec.spec.judge import Slip
from vecspec.spec.layouts import Kind, space_of
from vecspec.spec.program import Program
from vecspec.spec.rig import Rig, subject_traceback
from vecspec.spec.run import Run
from vecspec.spec.table import tabulate
from vecspec.spec.topics import Cause, Channel, Feature, Situation, Topic
from vecspec.spec.traits import Traits


@dataclass(frozen=True)
class Divergence:
    """Where a program left the model. Its clause is a guess until the program has been shrunk."""

    channel: Channel
    causes: tuple[Cause, ...]
    program: Program
    finding: Finding

    @property
    def claims(self) -> frozenset[str]:
        """The particular clauses that could answer for it."""
        return frozenset(filter(None, (claimant([cause], self.channel) for cause in self.causes)))

    @property
    def size(self) -> tuple[int, int]:
        return len(self.claims), len(self.program.calls) * self.program.width


@dataclass
class Trial:
    run: Run
    divergences: list[Divergence] = field(default_factory=list)
    held: set[Topic] = field(default_factory=set)
    """The topics that arose and were found right."""
    raised: SubjectRaised | None = None
    blocked_by: Avoided | None = None

    @property
    def finished(self) -> bool:
        return not (self.raised or self.blocked_by or self.run.judge.lost)


def try_program(rig: Rig, program: Program) -> Trial:
    """Run a program that is fitted to the subject. An adapter's own error is raised."""
    present = features(program, rig.profile)
    trial = Trial(run := Run(rig, program.probes))
    rig.monitor.running(program)
    try:
        if (claimed := claimant(present, Channel.RAISED)) and claimed in rig.avoid:
            raise Avoided(claimed)
        _play(run, program)
    except SubjectRaised as raised:
        if raised.in_adapter:
            raise
        trial.raised = raised
    except Avoided as avoided:
        trial.blocked_by = avoided
    finally:
        run.discard()
        rig.monitor.running(None)
    if trial.raised and Feature.UNLIKE_ROWS in present and Situation.CONSTRUCTION in run.situations:
        # To refuse unlike rows at construction is as right as to keep them.
        trial.held = {(Feature.UNLIKE_ROWS, c) for c in (Channel.RAISED, Channel.OBSERVATION)}
        return trial
    if trial.raised and not _is_the_spaces_own(trial.raised.error, program):
        tick = len(run.records) - (Situation.CONSTRUCTION in run.situations)
        run.judge.note(Slip(Channel.RAISED, run.situations, tick, None, str(trial.raised)))
    trial.divergences = [_divergence(trial, program, slip) for slip in run.judge.distinct.values()]
    trial.held = run.judge.held()
    if trial.finished and Channel.OBSERVATION not in run.judge.slips:
        clean = {channel for _, channel in trial.held if channel not in run.judge.slips}
        trial.held |= {(cause, channel) for cause in present for channel in clean}
    if not trial.raised and len(run.records) > 1:  # a reset and a step show a space accepted
        trial.held |= {(kind, Channel.RAISED) for kind in Kind if kind in present}
    return trial


def _is_the_spaces_own(error: BaseException, program: Program) -> bool:
    """Gymnasium cannot sample from every space that it allows, and a subject is free to try."""
    for probe in program.probes:
        try:
            space_of([probe.observation, probe.action]).sample()
        except Exception as refusal:
            return str(refusal) in subject_traceback(error)
    return False


def _play(run: Run, program: Program) -> None:
    run.start()
    for call in program.calls:
        run.play(call)
        if run.judge.lost:
            break
    run.check_kept(run.records[:12] + run.records[12:][-4:])
    with suppress(Avoided):
        run.close()


def _divergence(trial: Trial, program: Program, slip: Slip) -> Divergence:
    run, lines, detail = trial.run, trial.run.lines(), ""
    # A wrong call on a sub-env may show only in what a later call returns.
    late = slip.channel in (Channel.STEPS, Channel.RESTARTS)
    length = len(run.records) if late else max(slip.tick + 1, 1)
    shortened = program.with_calls(program.calls[:length])
    if trial.raised and slip.channel is Channel.RAISED:
        detail = subject_traceback(trial.raised.error)
        lines.append((trial.raised.label, []))
    where = [f"call {slip.tick + 1}"] * (slip.tick >= 0) + [f"row {slip.row}"] * (
        slip.row is not None
    )
    opening = slip.message[:1].upper() + slip.message[1:]
    message = f"At {', '.join(where)}: {slip.message}" if where else opening
    causes = tuple(
        cause
        for cause in (*features(shortened, run.rig.profile), *slip.situations)
        if _may_answer(claimant([cause], slip.channel), run.rig.profile.traits)
    )
    table = tabulate(lines[:length], max(slip.tick, 0), slip.row)
    message = f"{message}.{describe_probes(shortened, run.rig.profile)}"
    finding = Finding(owner(causes, slip.channel), message, table, shortened, detail)
    return Divergence(slip.channel, causes, shortened, finding)


def _may_answer(clause: str | None, traits: Traits) -> bool:
    """A clause that does not apply to a subject takes no blame for it."""
    needs = clauses()[clause].needs if clause else ()
    return all(need.met(traits) for need in needs if not need.probes_only)
