"""Shrinks a divergence to the shortest program that shows it, which also settles its clause.

A feature or situation that survives shrinking is needed to show the fault, so its clause answers
for it. Hypothesis can shrink only what it generated, and witnesses need shrinking as well.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

from vecspec.conformance.driving.fitting import fit
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.driving.trial import try_program
from vecspec.spec.bench import Profile
from vecspec.spec.probes.counters import ENDLESS, Ending, Probe
from vecspec.spec.probes.layouts import simpler
from vecspec.spec.program import Call, Overwrite, Program, Reset, Step
from vecspec.spec.verdicts import Finding

_MOST_TRIALS, _MOST_SECONDS = 600, 60.0


def shrink(rig: Rig, best: Finding) -> Iterator[Finding]:
    """Yield ever simpler findings in the same channel."""
    tried, deadline = {repr(best.program)}, time.monotonic() + _MOST_SECONDS
    improved = True
    while improved:
        improved, program = False, best.program
        assert program
        for candidate in _simpler_programs(program, rig.profile):
            fitted = fit(candidate, rig.profile)
            if not fitted or len(fitted.calls) > len(program.calls) or repr(fitted) in tried:
                continue
            if len(tried) > _MOST_TRIALS or time.monotonic() > deadline:
                return
            tried.add(repr(fitted))
            # A cause that is gained on the way would belong to another fault.
            same = [
                found
                for found in try_program(rig, fitted).suspects
                if found.channel is best.channel and found.claims <= best.claims
            ]
            if same:
                best, improved = min(same, key=lambda found: found.size), True
                yield best
                break


def _simpler_programs(program: Program, profile: Profile) -> Iterator[Program]:
    """The boldest simplifications first, and those that bear on the blame before the others."""
    yield from _plainer_probes(program, profile)
    yield from _plainer_calls(program)
    yield from _fewer_rows(program)
    yield from _fewer_calls(program)
    yield from _plainer_schedules(program)
    yield from _plainer_resets(program)


def _plainer_probes(program: Program, profile: Profile) -> Iterator[Program]:
    first = program.probes[0]
    plain = {"observation": profile.observation, "action": profile.action}
    yield program.with_probes(**plain, quirks=(), endings=(Ending.TERMINATED,), reward_size=None)
    yield program.with_probes(reward_size=None)
    yield program.with_probes(lengths=(ENDLESS,))
    yield program.with_probes(endings=(Ending.TERMINATED,))
    for quirk in program.quirks:
        rest = (tuple(q for q in probe.quirks if q != quirk) for probe in program.probes)
        pairs = zip(program.probes, rest, strict=True)
        yield replace(program, probes=tuple(replace(probe, quirks=left) for probe, left in pairs))
    for name, usual in plain.items():
        layout = getattr(first, name)
        if layout != usual or any(getattr(probe, name) != layout for probe in program.probes):
            yield program.with_probes(**{name: usual})
            yield program.with_probes(**{name: layout})
            leaf = usual if isinstance(usual, str) else "stamp"
            yield from (program.with_probes(**{name: one}) for one in simpler(layout, leaf))


def _plainer_calls(program: Program) -> Iterator[Program]:
    calls = program.calls
    yield program.with_calls(call for call in calls if not isinstance(call, Overwrite))
    yield program.with_calls(c for c in calls if not (isinstance(c, Reset) and c.rows is not None))
    yield program.with_calls([calls[0], *(c for c in calls if not isinstance(c, Reset))])
    for start in range(len(calls) - 1, 0, -1):
        if isinstance(call := calls[start], Reset):
            yield program.with_calls([replace(call, rows=None), *calls[start + 1 :]])


def _fewer_rows(program: Program) -> Iterator[Program]:
    width = program.width
    rows = list(range(width))
    choices = [rows[:1], rows[-1:], rows[:2], rows[-2:], rows[: width // 2], rows[width // 2 :]]
    choices += [rows[: width - cut] for cut in (64, 16, 4) if cut < width]
    choices += [rows[:row] + rows[row + 1 :] for row in reversed(rows[-12:])]
    for kept in choices:
        if 0 < len(kept) < width:
            probes = tuple(program.probes[row] for row in kept)
            yield Program(probes, tuple(_for_rows(call, kept) for call in program.calls))


def _for_rows(call: Call, kept: list[int]) -> Call:
    if not isinstance(call, Reset):
        return call
    seed = tuple(call.seed[row] for row in kept) if isinstance(call.seed, tuple) else call.seed
    rows = call.rows and tuple(kept.index(row) for row in call.rows if row in kept)
    return Reset(seed, rows, call.options)


def _fewer_calls(program: Program) -> Iterator[Program]:
    calls, size = program.calls, len(program.calls) // 2
    while size:
        starts = range(1, len(calls) - size + 1, size)
        for start in starts if len(starts) <= 24 else [*starts[:12], *starts[-12:]]:
            yield program.with_calls(calls[:start] + calls[start + size :])
        size //= 2


def _plainer_schedules(program: Program) -> Iterator[Program]:
    def changed(row: int, probe: Probe) -> Program:
        return replace(program, probes=(*program.probes[:row], probe, *program.probes[row + 1 :]))

    longest = max((n for p in program.probes for n in p.lengths if n < ENDLESS), default=1)
    stepping = [index for index, call in enumerate(program.calls) if isinstance(call, Step)]
    # Shorter episodes need fewer steps, so the two must shrink together.
    for cut in sorted({longest // 2, longest // 8, 1} - {0}, reverse=True):
        probes = tuple(
            replace(p, lengths=tuple(n if n >= ENDLESS else max(1, n - cut) for n in p.lengths))
            for p in program.probes
        )
        for dropped in (set(stepping[:cut]), set(stepping[-cut:]), set(stepping[::2][: 2 * cut])):
            yield Program(probes, tuple(c for i, c in enumerate(program.calls) if i not in dropped))
    for row, probe in enumerate(program.probes[:12]):
        options = [replace(probe, lengths=(ENDLESS,), endings=(Ending.TERMINATED,))]
        if probe.lengths != (ENDLESS,):
            options += [
                replace(probe, lengths=(n,)) for n in probe.lengths if len(probe.lengths) > 1
            ]
            options += [
                replace(probe, endings=(e,)) for e in probe.endings if len(probe.endings) > 1
            ]
        if probe.lengths == (1,):  # there every step is a first and a last one, which blurs blame
            longer = changed(row, replace(probe, lengths=(2,)))
            yield longer
        yield from (changed(row, option) for option in options)


def _plainer_resets(program: Program) -> Iterator[Program]:
    for index, call in enumerate(program.calls):
        if not isinstance(call, Reset):
            continue
        options = [replace(call, options=None)]
        if call.seed is not None:
            # The first seed stays, so that the table shows the same numbers every time.
            options += [replace(call, seed=None)] * bool(index) + [replace(call, seed=11)]
        if call.rows:
            options += [
                replace(call, rows=None),
                *(replace(call, rows=(r,)) for r in call.rows[:4]),
            ]
        for option in options:
            yield program.with_calls([*program.calls[:index], option, *program.calls[index + 1 :]])
