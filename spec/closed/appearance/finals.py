"""Whether what is given as an episode's final observation can be one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.appearance import landmarks
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import tolerance
from vecspec.spec.closed.dialect.starts import starts_are_rich
from vecspec.spec.closed.differences import distance, equal
from vecspec.spec.closed.exact import pasts
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Episode, Point, Recording, point_of
from vecspec.spec.closed.relation import ALIKE, NOISY, if_possible, require
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.values import difference, leaves
from vecspec.spec.verdicts import Divergence


class Final(NamedTuple):
    ending: Episode
    point: Point
    previous: Point
    following: Point | None
    """The first observation of the next episode."""
    truncated: bool


def _finals(lab: Lab, run: Recording) -> list[Final]:
    found = []
    for ending in runs.endings(lab, run):
        seen = run.at(ending.tick, ending.row)
        apart = lab.traits.autoreset is Autoreset.SAME_STEP or lab.tends
        follows = ending.following < len(run.frames) and (apart or ending.following > ending.tick)
        if seen.final is not None or not apart:
            point = point_of(seen.final) if apart else seen.point
            previous = run.at(ending.tick - 1, ending.row).point
            following = run.at(ending.following, ending.row).point if follows else None
            found.append(Final(ending, point, previous, following, not seen.terminated))
    return found


def missing(lab: Lab) -> Divergence | None:
    run = runs.main(lab)
    for ending in runs.endings(lab, run):
        if run.at(ending.tick, ending.row).final is None:
            return run.divergence(
                ending.tick, ending.row, "the row ended, but has no final observation"
            )
    return None


def believed(lab: Lab) -> Divergence | None:
    """Unless one is implausible, one must show that it is neither a start nor a step old."""
    if found := implausible(lab):
        return found
    run, box, quiet = runs.main(lab), landmarks.region(lab), streams.is_quiet(lab)
    if lab.edition >= 2 and not quiet and (found := if_possible(pasts.final_of_another_step, lab)):
        return found
    telling = [
        final
        for final in _finals(lab, run)
        if not equal(final.point, final.previous)
        and not (final.following is not None and equal(final.point, final.following))
        and (quiet or not box.holds(final.point))
    ]
    require(telling, ALIKE)
    require(quiet or any(heeds_last_action(lab, run, f.ending) for f in telling[:2]), NOISY)
    return None


def heeds_last_action(lab: Lab, run: Recording, ending: Episode) -> bool:
    tick, row = ending.tick, ending.row
    other = lab.play(runs.with_other_action(lab, run.script[: tick + 1], tick, row))
    return distance(run.at(tick, row).last_point, other.at(tick, row).last_point) > tolerance(lab)


def implausible(lab: Lab) -> Divergence | None:
    """A terminal state may look like anything. A truncated one is a state like any other."""
    run, box = runs.main(lab), landmarks.region(lab)
    finals, steps = _finals(lab, run), landmarks.ordinary_steps(lab)
    points = [point.tobytes() for point in steps.after]
    moves = len(points) >= limits.ENOUGH and (steps.before != steps.after).any(axis=1).all()
    cut = [final for final in finals if final.truncated]
    timed = len(finals) > limits.FEW and len(
        {(f.ending.row, f.ending.length) for f in finals}
    ) == len({f.ending.row for f in finals})
    counter, rich = landmarks.clock(lab), starts_are_rich(lab)
    same_step = lab.traits.autoreset is Autoreset.SAME_STEP

    def is_next(final: Final) -> bool:
        return final.following is not None and equal(final.point, final.following)

    def left_start(among: list[Final]) -> list[Final]:
        """Those that a step from elsewhere led to, unless steps often lead back to a start."""
        away = [f for f in among if f.following is not None and not box.holds(f.previous)]
        starts = {f.following.tobytes() for f in away if f.following is not None}
        telling = landmarks.beyond_chance(lab, len(away), lambda point: point.tobytes() in starts)
        return away if telling else []

    def first(among: list[Final], test: Callable[[Final], bool], least: int = 2) -> Final | None:
        return among[0] if len(among) >= least and all(map(test, among)) else None

    def keeps_time(final: Final) -> bool:
        before = counter and counter.reads(final.previous)
        return bool(counter and before is not None and counter.reads(final.point) == before + 1)

    def is_previous(final: Final) -> bool:
        return equal(final.point, final.previous)

    copies = [final for final in finals if is_next(final)]
    suspects = {
        "is the first one of the next episode": (
            (copies[0] if rich and len(copies) >= min(2, len(finals)) > 0 else None)
            or _unless_a_limit_tells(
                lab, same_step and first(left_start(finals), is_next, limits.FEW)
            )
            or first(left_start(cut), is_next, limits.FEW * (1 + same_step))
        ),
        "is the observation from before the last step": moves
        and (
            first(finals if timed else cut, is_previous)
            or _unless_chosen(lab, run, finals if counter and first(finals, is_previous) else [])
        ),
        "is all zeros": bool(points)
        and steps.after.any(axis=1).all()
        and first(cut, lambda final: not final.point.any() and not keeps_time(final)),
        "was returned before": len(set(points)) == len(points) >= limits.MANY
        and _recycled(run, finals),
    }
    for what, final in suspects.items():
        if final:
            return run.divergence(
                final.ending.tick, final.ending.row, f"the final observation {what}"
            )
    return _wrong_time(lab, run, finals) or (_stale_leaf(lab, run, finals) if rich else None)


def _unless_a_limit_tells(lab: Lab, suspect: Final | bool | None) -> Final | None:
    """Every terminal state may look like the start. A held action may reach the time limit."""
    if not isinstance(suspect, Final):
        return None
    for action in [] if suspect.truncated else lab.actions.some(4):
        run = lab.attempt([Reset(lab.seed), *[Act((action,) * len(lab.rows))] * limits.HELD_STEPS])
        ends = (seen for frame in run.frames for seen in frame.rows if seen.final is not None)
        if any(distance(point_of(seen.final), seen.point) for seen in ends):
            return None
    return suspect


def _unless_chosen(lab: Lab, run: Recording, finals: list[Final]) -> Final | None:
    """An action that means "stop" may leave the state as it is."""
    for tick, row in ((final.ending.tick, final.ending.row) for final in finals[:4]):
        call = run.frames[tick].call
        assert isinstance(call, Act)
        for action in lab.actions.some(2 + lab.allowance.trials):
            other = lab.attempt([*run.script[:tick], call.with_actions({row: action})])
            if row not in other.frames[-1].ended:
                return None
    return finals[0] if finals else None


def _recycled(run: Recording, finals: list[Final]) -> Final | None:
    """Where no observation ever comes twice, a final one that does is from another step or row."""
    seen = {
        row.point.tobytes(): tick
        for tick, frame in reversed(list(enumerate(run.frames)))
        for row in frame.rows
        if not row.ended or row.final is not None
    }
    # Terminal states may all be one, and a task may end where it began.
    old = [
        f
        for f in finals
        if f.truncated and seen.get(f.point.tobytes(), f.ending.tick) < f.ending.tick - 1
    ]
    earlier: dict[bytes, Final] = {}
    again = [f for f in finals if f.truncated and earlier.setdefault(f.point.tobytes(), f) is not f]
    old += again if len(earlier) > 1 else []  # the end of the data may be one state for all
    return old[0] if len(old) > 1 else None


def _wrong_time(lab: Lab, run: Recording, finals: list[Final]) -> Divergence | None:
    if (counter := landmarks.clock(lab)) is None:
        return None
    rewound = [final for final in finals if counter.reads(final.point) == 0 and final.point.any()]
    jumps = [landmarks.jumped_to_a_start(lab, final.previous, final.point) for final in rewound]
    restarted = any(jumps) and all(landmarks.region(lab).holds(final.point) for final in rewound)
    for final in finals:
        now, before = counter.reads(final.point), counter.reads(final.previous)
        judged = restarted if now == 0 and final.point.any() else final.truncated
        if judged and before is not None and now != before + 1:
            message = (
                f"number {counter.place} of the observation counts the steps. "
                f"It stood at {before}, and in the final observation it stands at {now}"
            )
            return run.divergence(final.ending.tick, final.ending.row, message)
    return None


def _stale_leaf(lab: Lab, run: Recording, finals: list[Final]) -> Divergence | None:
    """One leaf of a nested observation that was copied too late."""
    ends = [run.at(final.ending.tick, final.ending.row) for final in finals]
    pairs = [
        (list(leaves(s.final)), list(leaves(s.observation))) for s in ends if s.final is not None
    ]
    if len(pairs) < 2 * limits.FEW or len({len(part) for pair in pairs for part in pair}) > 1:
        return None
    for index in range(len(pairs[0][0])):
        starts = {point_of(first[index]).tobytes() for _, first in pairs}
        if len(starts) == len(pairs) and not any(difference(a[index], b[index]) for a, b in pairs):
            if lab.edition >= 2 and if_possible(_leaf_heeds_last_action, lab, run, finals, index):
                continue  # it is the old episode's, and the restart is what left it as it was
            message = f"leaf {index} of the final observation is that of the next episode's first"
            return run.divergence(finals[0].ending.tick, finals[0].ending.row, message)
    return None


def _leaf_heeds_last_action(lab: Lab, run: Recording, finals: list[Final], index: int) -> bool:
    allowed = tolerance(lab)
    for tick, row in ((f.ending.tick, f.ending.row) for f in finals[: limits.FEW]):
        other = lab.play(runs.with_other_action(lab, run.script[: tick + 1], tick, row))
        ours, theirs = run.at(tick, row).final, other.at(tick, row).final
        if ours is not None and theirs is not None:
            first, second = (point_of(list(leaves(one))[index]) for one in (ours, theirs))
            if distance(first, second) > allowed:
                return True
    return False
