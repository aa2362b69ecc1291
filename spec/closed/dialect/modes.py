"""Which autoreset mode a closed subject really follows."""

from __future__ import annotations

from collections.abc import Iterable

from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.dialect.repeating import repeatability, tolerance
from vecspec.spec.closed.dialect.starts import start_region
from vecspec.spec.closed.differences import differences
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Recording
from vecspec.spec.traits import Autoreset


def _rate(events: Iterable[bool]) -> float:
    listed = list(events)
    return sum(listed) / len(listed) if listed else 0.0


def observed_mode(lab: Lab) -> Autoreset | None:
    """`None` if no episode ended, or the evidence fits no mode.

    A declared mode is overruled only by observations that plainly are, or are not, first ones.
    """
    run, declared = runs.scout(lab), lab.rig.profile.declared.autoreset
    last = len(run.frames) - 1
    if run.error and run.frames and run.frames[-1].ended:
        return Autoreset.DISABLED if declared in (None, Autoreset.DISABLED) else None
    ends = [
        (tick, row)
        for tick in range(1, last - 1)
        for row in run.frames[tick].ended
        if not run.at(tick - 1, row).ended
    ]
    if not ends:
        return None
    region = start_region(lab)

    def starts(offset: int, places: list[tuple[int, int]] = ends) -> float:
        return _rate(region.holds(run.at(tick + offset, row).point) for tick, row in places)

    long = [(t, row) for t, row in ends if t > 1 and not run.at(t - 2, row).ended]
    telling = bool(long) and starts(-1, long) <= limits.SELDOM
    now, then = (telling and starts(offset) >= limits.USUALLY for offset in (0, 1))
    stuck = _rate(run.at(t + 1, row).ended and run.at(t + 2, row).ended for t, row in ends)
    finals = any(run.at(tick, row).final is not None for tick, row in ends)
    # A row that is held at its end with no flag, or that walks on, is seen in neither box.
    wanders = telling and starts(0) == starts(1) == 0
    if now != then and not (
        finals and declared is Autoreset.SAME_STEP and not _idles(lab, run, ends)
    ):
        return Autoreset.SAME_STEP if now else Autoreset.NEXT_STEP
    if long and not (now or then or finals) and stuck >= limits.USUALLY:
        return Autoreset.DISABLED
    if declared is Autoreset.DISABLED or (declared is None and wanders and stuck > limits.SELDOM):
        return Autoreset.DISABLED if wanders or stuck else None
    if finals and declared is not Autoreset.NEXT_STEP:
        return Autoreset.SAME_STEP
    if _idles(lab, run, ends):
        return Autoreset.NEXT_STEP if declared in (None, Autoreset.NEXT_STEP) else None
    paid = _rate(run.at(tick + 1, row).paid for tick, row in ends)
    return Autoreset.SAME_STEP if declared is None and not wanders and paid > 0.5 else None


def _idles(lab: Lab, run: Recording, ends: list[tuple[int, int]]) -> bool:
    """Whether the step after an ending looks like no step at all."""
    if not any(run.at(t + 1, row).paid or run.at(t + 1, row).ended for t, row in ends):
        return True
    if lab.rig.profile.declared.autoreset is not None or not repeatability(lab).comparable:
        return False
    # The reward may be a stale one. Then the action makes no difference, where it did before.
    tick, row = ends[0]
    return _action_matters(lab, run, 1, row) and not _action_matters(lab, run, tick + 1, row)


def _action_matters(lab: Lab, run: Recording, tick: int, row: int) -> bool:
    other = lab.play(runs.with_other_action(lab, run.script[: tick + 1], tick, row))
    return bool(differences(run, other, tolerance(lab), [row]))
