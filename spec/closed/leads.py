"""Searches all the autoresets of a run at once for those that are worth a replay of their own.

State that outlives an episode may matter to one later episode in a hundred. The search accuses
nobody, since the masks that it uses may be what is at fault.
"""

from __future__ import annotations

from contextlib import suppress

from vecspec.spec.closed import streams
from vecspec.spec.closed.actions import Act, Script
from vecspec.spec.closed.gaps import row_gap
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Ending, Recording
from vecspec.spec.closed.repeating import own_parts, tolerance
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Avoided


def can_search(lab: Lab) -> bool:
    waits = lab.traits.autoreset is Autoreset.NEXT_STEP
    return waits and bool(lab.traits.partial_reset) and streams.per_row(lab)


def suspect_endings(lab: Lab, run: Recording) -> list[Ending]:
    """For each row, the ending after which it first differs from a run with masked resets."""
    if not can_search(lab):
        return []
    script, places = _with_masks(run)
    suspects: list[Ending] = []
    with suppress(Avoided):
        masked, endings = lab.attempt(script, run.num_envs), run.endings(lab.traits.autoreset)
        for row, own in enumerate(places):
            played = ((ours, theirs) for ours, theirs in own if theirs < len(masked.frames))
            pairs = ((ours, run.at(ours, row), masked.at(theirs, row)) for ours, theirs in played)
            if gap := row_gap(pairs, row, tolerance(lab), own_parts(lab)):
                suspects += [e for e in endings if e.row == row and e.following <= gap.tick][-1:]
    return suspects


def _with_masks(run: Recording) -> tuple[Script, list[list[tuple[int, int]]]]:
    """The run with a masked reset for each autoreset, and each row's matching calls in the two."""
    calls, ticks = run.script, [0 for _ in run.rows]
    script = calls[:1]
    places: list[list[tuple[int, int]]] = [[] for _ in run.rows]
    while max(ticks) + 1 < len(calls):
        ended = tuple(row for row in run.rows if run.at(ticks[row], row).ended)
        for row in ended or run.rows:
            ticks[row] += 1
            places[row].append((ticks[row], len(script)))
        steps = (calls[tick] for tick in ticks)
        actions = (step.rows[row] for row, step in enumerate(steps) if isinstance(step, Act))
        script.append(Reset(rows=ended) if ended else Act(tuple(actions)))
    return script, places
