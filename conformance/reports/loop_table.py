"""Lays out a loop's mistake: the few steps of one row around it, beside what the loop stored."""

from __future__ import annotations

from vecspec.spec.loop.entries import Collection, Entry
from vecspec.spec.loop.history import Place
from vecspec.spec.loop.review import Mistake
from vecspec.spec.loop.transitions import numbers

_AROUND = 2
_HEADINGS = {
    "observations": "trained on",
    "actions": "stored action",
    "rewards": "stored reward",
    "next_observations": "stored next observation",
    "terminated": "stored terminated",
    "targets": "stored target",
}


def tabulate_mistake(mistake: Mistake, run: Collection) -> tuple[tuple[str, ...], ...]:
    if mistake.place is None:
        return ()
    key, row = mistake.key, mistake.place.row
    table = [(f"row {row}", "action", "reward", "ending", "next value", "batch", _HEADINGS[key])]
    for place in _around(mistake.place):
        entries = [entry for batch in run.batches if (entry := batch.at(place))]
        if step := place.departure:
            where, ending = f"episode {place.episode}, step {step.end.step}", step.end.ending or ""
            happened = (
                where,
                numbers(step.action),
                f"{step.reward:.5g}",
                ending,
                f"{step.end.value:.5g}",
            )
        elif entries:
            happened = ("restart" if place.ending else "no step", "", "", "", "")
        else:
            continue
        batches = ", ".join(str(entry.batch.number) for entry in entries)
        stored = _stored(entries[-1], key) if entries else "no" if key == "observations" else ""
        table.append((*happened, batches, stored + "  <" * (place is mistake.place)))
    return tuple(table)


def _around(place: Place) -> list[Place]:
    """The observations of a few steps before and after this one, final ones included."""
    step = place.departure or place.arrival
    if step is None:
        return [place]
    steps = [step]
    for _ in range(_AROUND):
        steps = [one for one in (steps[0].previous, *steps, steps[-1].following) if one]
    ends = (
        (one.start, one.end) if one.end.ending or one.end is place else (one.start,)
        for one in steps
    )
    return list(dict.fromkeys(one for pair in ends for one in pair))


def _stored(entry: Entry, key: str) -> str:
    if key == "observations":
        return "yes" if entry.valid else "no, not valid"
    if key == "next_observations":
        place = entry.batch.history.place_of(entry.array(key))
        shown = (
            f"row {place.row}, episode {place.episode}, step {place.step}" if place else "unknown"
        )
    else:
        shown = str(bool(entry.number(key))) if key == "terminated" else numbers(entry.array(key))
    return shown if entry.valid else f"{shown}, not valid"
