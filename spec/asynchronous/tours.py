"""Ordinary use of `send` and `recv`, in many orders. Every other check builds on it."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from vecspec.spec.asynchronous.flight import Astray, Flight
from vecspec.spec.bench import Bench
from vecspec.spec.blame import Channel
from vecspec.spec.clauses.witnesses import boundaries, tour
from vecspec.spec.probes.counters import Probe, Quirk
from vecspec.spec.probes.layouts import Layout
from vecspec.spec.program import program, steps
from vecspec.spec.traits import Receive, Send
from vecspec.spec.verdicts import Blocked, NotExercised

ONE_RESULT = "async/one-result-for-each-request"
"""It answers for an error or a hang in ordinary use."""

ROUNDS = 64
"""A pool that picks among four ready rows by lot passes one over this often once in 10**8."""
_PAUSES = (24, 32, 40, 48)
"""The rounds in which a row that is only late gets a second to catch up."""

_NESTED: Layout = {"observation": "stamp", "position": "control"}


def roam(flight: Flight, seed: int = 0) -> None:
    """Send any rows in any order, let any finish, and take any number, as the dialect allows."""
    draw, traits = random.Random(seed), flight.traits
    for _ in range(flight.length * flight.width * 2):
        if min(flight.results) >= flight.length:
            break
        rows = flight.idle
        if traits.send is Send.ANY:
            least = (flight.batch_size or 1) - len(flight.in_flight)
            draw.shuffle(rows)
            rows = rows[: max(least, draw.randint(0, flight.width))]
        # A pool with a full batch answers in the order of its one send.
        divisible = traits.send is Send.ANY and flight.batch_size != flight.width
        cut = draw.randint(0, len(rows)) if divisible else 0
        for part in filter(None, (rows[:cut], rows[cut:])):
            flight.send(part)
        if not flight.in_flight:
            continue
        if traits.receive is Receive.FIXED and len(flight.in_flight) < (flight.batch_size or 0):
            raise NotExercised("too many rows had ended to fill a batch, and none could be reset")
        flight.finish(draw.choice((0, 0, 1, flight.width)))
        flight.recv(draw.randint(1, len(flight.in_flight)))
    flight.drain()


def _batches(bench: Bench) -> list[tuple[Probe, ...]]:
    """Plain probes; then more of them with habits, where lockstep can show that these are taken."""
    plain = boundaries().probes
    if bench.traits.closed or not bench.traits.lockstep:
        return [plain]
    layout = _NESTED if bench.traits.takes(_NESTED) else "stamp"
    habits = (Quirk.REUSES_ARRAYS, Quirk.REUSES_INFO, Quirk.SPARSE_INFOS)
    wide = tour(6 if bench.packs else 12).probes
    return [plain, tuple(replace(probe, observation=layout, quirks=habits) for probe in wide)]


def _toured(bench: Bench) -> tuple[Astray | None, frozenset[Channel]]:
    """The first divergence, and the channels in which lockstep is at fault as well."""
    excused: frozenset[Channel] = frozenset()
    for number, probes in enumerate(_batches(bench)):
        work = partial(roam, seed=bench.rig.settings.seed + number)
        found = bench.fly(work, probes, excused, ONE_RESULT)
        if found and bench.traits.lockstep and not bench.traits.closed:
            run = bench.run(program(probes, *steps(14)))
            if not (run and run.finished):
                if number:
                    continue
                raise Blocked("a step in lockstep failed first")
            excused |= set(run.judge.divergences)
            if found.divergence.channel in excused:
                found = bench.fly(work, probes, excused, ONE_RESULT)
        if found:
            return found, excused
    return None, excused


def _report(bench: Bench, found: Astray | None) -> None:
    bench.required = True
    if found:
        bench.lines = lambda: found.divergence.lines
        bench.fail(found.divergence.message, found.divergence.row, found.detail)


def judge_tours(bench: Bench, *channels: Channel) -> None:
    """Fail the clause if the tours diverge in one of its channels."""
    found, excused = bench.rig.recall("async tours", partial(_toured, bench))
    own = found.divergence.channel in channels if found else channels[0] not in excused
    if not own:
        raise Blocked
    _report(bench, found)


def drill(bench: Bench, work: Callable[[Flight], None], blame: str = "") -> None:
    """Do some work on rows that never end. Ordinary use is right, so a fault is this clause's."""
    found, excused = bench.rig.recall("async tours", partial(_toured, bench))
    if found:
        raise Blocked
    _report(bench, bench.fly(work, (Probe(),) * 4, excused, blame))


def rounds_with_all_ready(flight: Flight) -> Iterator[None]:
    """Take one batch at a time, each once every row has finished, for as long as is fair."""
    for number in range(ROUNDS):
        flight.send()
        flight.finish(flight.width)
        time.sleep(1 if number in _PAUSES else 0.005)
        if flight.in_flight:
            flight.recv()
        yield


def go_on(flight: Flight) -> None:
    """Two more rounds, in which a result that was lost, left over or doubled would show."""
    for _ in range(2):
        flight.drain()
        flight.send()
    flight.drain()
