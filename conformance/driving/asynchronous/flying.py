"""Builds an instance for a flight, on gated probes or beside a closed subject's other run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vecspec.conformance.driving.asynchronous.flight import Flight
from vecspec.conformance.driving.asynchronous.gated_env import GatedEnv
from vecspec.conformance.driving.asynchronous.gates import Gates, NoGates
from vecspec.conformance.driving.asynchronous.histories import Modelled, Recorded
from vecspec.conformance.driving.closed import keeping
from vecspec.conformance.driving.closed.lab import Lab
from vecspec.conformance.driving.fitting import fit_probes
from vecspec.conformance.driving.rig import Rig, subject_traceback
from vecspec.conformance.driving.run import Run
from vecspec.conformance.driving.unreliable import here
from vecspec.spec.asynchronous.flight import Astray
from vecspec.spec.asynchronous.tours import ONE_RESULT
from vecspec.spec.blame import Channel
from vecspec.spec.closed import runs
from vecspec.spec.closed.dialect import repeating, streams
from vecspec.spec.closed.differences import row_difference
from vecspec.spec.closed.recording import Aspect, Seen
from vecspec.spec.closed.relation import require
from vecspec.spec.probes.counters import Probe
from vecspec.spec.traits import Autoreset, Seeding, Send
from vecspec.spec.verdicts import Blocked, NotExercised, SubjectRaised

Work = Callable[[Flight], None]

_UNLIKE_RUNS = "runs do not repeat, so they cannot be compared"
_ONE_STREAM = "its rows may share a random stream, so that their order decides their histories"


def for_flights(rig: Rig, width: int) -> Rig:
    """The rig that builds for `send` and `recv`: with half a batch, if the target takes a size."""
    source = rig.source.with_batch_size(max(width // 2, 1)) or rig.source
    return replace(rig, source=source, flies=True)


def fly(
    rig: Rig, work: Work, probes: Sequence[Probe], excused: Collection[Channel], blamed: str
) -> Astray | None:
    if rig.profile.traits.closed:
        return _fly_closed(rig, work, blamed)
    fitted, seed = fit_probes(tuple(probes), rig.profile), rig.settings.seed
    with TemporaryDirectory(prefix="vecspec-gates-") as folder:
        gated = partial(GatedEnv, folder=Path(folder), caller=here())
        run = Run(for_flights(rig, len(fitted)), fitted, gated)
        gates = Gates(Path(folder), run.entries, seed)
        try:
            run.start()
            return _perform(Flight(run, Modelled(run), gates, 11, excused, blamed), work)
        except SubjectRaised as raised:
            if raised.in_adapter:
                raise
            raise Blocked(f"a call failed first: {raised}") from None
        finally:
            for row in range(run.width):
                gates.release(row)
            run.discard()


def _perform(flight: Flight, work: Work) -> Astray | None:
    try:
        try:
            flight.begin()
            work(flight)
        except SubjectRaised as raised:
            if raised.in_adapter:
                raise
            flight.fail(str(raised), Channel.RAISED, detail=subject_traceback(raised.error))
    except Astray as astray:
        return astray
    return None


def _fly_closed(rig: Rig, work: Work, blamed: str) -> Astray | None:
    keeping.require_own_instance(rig)
    lab = Lab(rig)
    if not lab.traits.lockstep:
        return _on_a_session(lab, work, blamed, **rig.recall("in order", partial(_in_order, lab)))[
            0
        ]
    # What changes in lockstep as well has a clause there.
    excused = [Channel.KEPT] if runs.main(lab).audited.get(Aspect.KEPT) else []
    return _on_a_session(lab, work, blamed, excused, **_in_lockstep(lab))[0]


def _on_a_session(
    lab: Lab, work: Work, blamed: str, excused: Collection[Channel] = (), **other_run: Any
) -> tuple[Astray | None, list[list[Seen]]]:
    drawn, script = lab.actions, other_run.pop("script", ())

    def action(row: int, number: int) -> Any:
        return script[number].rows[row] if number < len(script) else drawn.pick(row, number)

    def flown(session: Any) -> tuple[Astray | None, list[list[Seen]]]:
        histories = Recorded(session, action, **other_run)
        flight = Flight(session, histories, NoGates(), lab.seed, excused, blamed)
        found = _perform(flight, work)
        session.discard()  # with results unread, its close may never return
        return found, histories.seen

    result, recording = Lab(for_flights(lab.rig, lab.outline.num_envs)).using(flown)
    if result is None:
        raise Blocked(f"a call failed first: {recording.error and recording.error.message}")
    return result


def _in_lockstep(lab: Lab) -> dict[str, Any]:
    """The opening of the main run, as far as no reset by the kit comes into it."""
    frames = runs.main(lab).frames[: len(runs.opening(lab))]
    if lab.traits.autoreset is Autoreset.DISABLED:
        frames = frames[: next((t for t, frame in enumerate(frames) if frame.ended), None)]
    ends = [tick for tick, frame in enumerate(frames) if frame.ended]
    frames = frames[: max(lab.allowance.least_steps // 2, ends[0] + 8 if ends else 0)]
    known = {"script": [frame.call for frame in frames], "length": len(frames)}
    try:
        tolerance, channels = repeating.tolerance(lab), repeating.own_channels(lab)
        require(lab.traits.send is Send.ALL or streams.per_row(lab), _ONE_STREAM)
    except NotExercised as skip:
        return known | {"unknown": skip}
    expected = list(zip(*(frame.rows for frame in frames), strict=True))
    return known | {"expected": expected, "tolerance": tolerance, "channels": channels}


def _in_order(lab: Lab) -> dict[str, Any]:
    """A pool that has no lockstep is held against the nearest thing: rounds of all its rows."""
    length = lab.allowance.least_steps // 2

    def rounds(flight: Flight) -> None:
        for _ in range(length * flight.width):
            if min(flight.results) < length:
                flight.send()
                flight.drain()

    if lab.traits.seeding is Seeding.SHARED:
        return {"length": length, "unknown": NotExercised(_ONE_STREAM)}
    (_, first), (_, second) = (_on_a_session(lab, rounds, ONE_RESULT, length=length) for _ in "12")
    for row, both in enumerate(zip(first, second, strict=True)):
        if row_difference(((0, *pair) for pair in zip(*both, strict=False)), row, lab.tolerance):
            return {"length": length, "unknown": NotExercised(_UNLIKE_RUNS)}
    return {"length": length, "expected": first, "tolerance": lab.tolerance}
