"""Info entries that count the steps or rewards of an episode, under whatever name."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from vecspec.spec.closed import limits
from vecspec.spec.closed.recording import Recording, point_of
from vecspec.spec.closed.relation import require
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Divergence, Unsupported

_FIRST, _RESET, _SPARED = "the first reset", "a full reset", "a mask that spared it"


class Tally(NamedTuple):
    """An episode that ended, with what the infos said at its first step and at its last."""

    tick: int
    row: int
    after: str
    """What came before it."""
    totals: dict[str, float]
    opening: dict[str, float]
    told: dict[str, float]

    def agrees(self, entry: str, total: str) -> bool:
        told = self.told.get(entry, math.nan)
        return math.isclose(
            told, self.totals[total], rel_tol=limits.ROUNDING, abs_tol=limits.ROUNDING
        )


def _numbers(info: Any, path: str = "info") -> dict[str, float]:
    if isinstance(info, dict):
        parts = (
            _numbers(part, f"{path}[{key!r}]") for key, part in info.items() if key != "episode"
        )
        return {name: number for part in parts for name, number in part.items()}
    single = isinstance(info, int | float | np.number | np.ndarray) and len(point_of(info)) == 1
    return {path: float(point_of(info)[0])} if single else {}


def _tallies(run: Recording, mode: Autoreset | None, row: int) -> Iterator[Tally]:
    after, length, earned, waits, opening = _FIRST, 0, 0.0, False, dict[str, float]()
    for tick, frame in enumerate(run.frames[1:], 1):
        if isinstance(frame.call, Reset):
            if frame.call.rows is None or row in frame.call.rows:
                after = _RESET if frame.call.rows is None else "a masked reset"
                length, earned, waits = 0, 0.0, False
            elif length and not run.frames[tick - 1].ended:  # else it only restarts those rows
                after = _SPARED
        elif waits:
            waits = False
        else:
            seen, (info, final_info) = frame.rows[row], frame.infos[row]
            length, earned = (
                length + 1,
                earned + float(np.sum(0 if seen.reward is None else seen.reward)),
            )
            opening = _numbers(info) if length == 1 and not seen.ended else opening
            if seen.ended:
                told, totals = (
                    _numbers(info) | _numbers(final_info),
                    {"length": length, "return": earned},
                )
                yield Tally(tick, row, after, totals, opening, told)
                after = "a termination" if seen.terminated else "a truncation"
                length, earned, waits, opening = 0, 0.0, mode is Autoreset.NEXT_STEP, {}


def counted(run: Recording, mode: Autoreset | None, given: Collection[str] = ()) -> dict[str, str]:
    """The entries that equal the length or return of every row's first episode.

    `given` are the keys of the sub-envs' own infos.
    """
    first = [one for row in run.rows for one in _tallies(run, mode, row) if one.after == _FIRST]
    require(len(first) > 1, "too few first episodes ended")
    own = tuple(f"info[{key!r}]" for key in given)
    found = {
        entry: total
        for total in ("length", "return")
        for entry in first[0].told
        if all(one.agrees(entry, total) for one in first)
        and not entry.startswith(own)
        and any(one.told[entry] and one.told[entry] != one.opening.get(entry) for one in first)
    }
    if not found:
        raise Unsupported("needs an info entry of its own that counts steps or rewards")
    return found


def runs_on(
    entries: dict[str, str], recordings: list[Recording], mode: Autoreset | None
) -> Divergence | None:
    """An entry that is wrong in most episodes that begin in some way."""
    later: dict[str, list[tuple[Recording, Tally]]] = {}
    for run in recordings:
        for tally in (one for row in run.rows for one in _tallies(run, mode, row)):
            later.setdefault(tally.after, []).append((run, tally))
    later.pop(_FIRST, None)
    require(later, "no second episode ended")
    for entry, total in entries.items():
        wrong = {
            after: off
            for after, among in later.items()
            if len(off := [p for p in among if not p[1].agrees(entry, total)])
            > max(1, len(among) / 2)
        }
        # A count of all steps so far equals the first length too, and no reset clears it.
        lifelong = total == "length" and (_RESET in wrong or _RESET not in later)
        begun = (one for after, among in later.items() if after != _SPARED for _, one in among)
        cleared = any(one.agrees(entry, total) for one in begun)
        for after, ((run, tally), *_) in wrong.items() if cleared or not lifelong else ():
            message = (
                f"{entry} was the {total} of each row's first episode. After {after} it is "
                f"{tally.told.get(entry, 'missing')}, and the {total} is {tally.totals[total]:g}"
            )
            return run.divergence(tally.tick, tally.row, message)
    return None
