"""A masked reset, held against a full reset for the chosen rows and against none for the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from vecspec.spec.blame import Channel
from vecspec.spec.closed import runs
from vecspec.spec.closed.actions import Script
from vecspec.spec.closed.appearance import beginnings, landmarks
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import (
    accuse,
    compare,
    own_channels,
    repeatability,
    tolerance,
)
from vecspec.spec.closed.dialect.starts import start_region
from vecspec.spec.closed.differences import differences, equal
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.recording import Episode, Recording
from vecspec.spec.closed.relation import NOISY, require
from vecspec.spec.closed.runs import untended
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Basis, Blocked, Divergence, NotExercised

Mask = tuple[int, ...]
AfterEnding = Callable[[Lab, Episode], Divergence | None]


def choices(lab: Lab) -> list[Mask]:
    """Masks that are neither empty nor full, and that read differently from either end."""
    teams = list(dict.fromkeys(map(lab.team_of, lab.rows)))
    picks = [teams[1:2], teams[::2], teams[2:]]
    masks = dict.fromkeys(sum(pick, ()) for pick in picks)
    return [rows for rows in masks if 0 < len(rows) < len(lab.rows)][: lab.allowance.trials]


def _trial(lab: Lab, rows: Mask | None) -> Script:
    script, at = runs.scout(lab).script, runs.calm(lab)
    return [*script[:at], Reset(rows=rows), *script[at : at + 3]]


def try_mask(lab: Lab) -> Recording:
    """A first masked reset, which the subject may refuse."""
    return lab.attempt(_trial(lab, [*choices(lab), tuple(lab.rows)][0])[: runs.calm(lab) + 1])


def mask_is_ignored(lab: Lab) -> bool:
    """Whether a masked reset does just what a full one does."""
    if not choices(lab):
        return False
    rows, at = choices(lab)[0], runs.calm(lab)
    spared = [row for row in lab.rows if row not in rows]
    masked = try_mask(lab)
    if len(masked.frames) <= at:
        raise NotExercised("an episode ended before the mask could be tried")
    changed = [not equal(masked.at(at - 1, r).point, masked.at(at, r).point) for r in spared]
    if not repeatability(lab).comparable:
        return all(changed) and all(start_region(lab).holds(masked.at(at, r).point) for r in spared)
    if not any(changed):
        return False
    return not differences(lab.play(_trial(lab, None)[: at + 1]), masked, tolerance(lab))


def with_reset(lab: Lab, reset: Reset, at: int | None = None) -> Recording:
    """The opening, with this reset put in while every row is in its first episode."""
    script, calm = runs.opening(lab, far=reset.rows in choices(lab)[:1]), runs.calm(lab)
    before = script[: calm if at is None else at]
    return lab.play([*before, reset, *script[calm:]], tag="audited" if reset.rows else "")


def masked_runs(lab: Lab) -> list[tuple[Mask, Recording]]:
    lab.complete(try_mask(lab))
    require(choices(lab), "there is only one row")
    return [(rows, with_reset(lab, Reset(rows=rows))) for rows in choices(lab)]


def equals_reset(lab: Lab, rows: Mask, masked: Recording) -> Divergence | None:
    """With a shared stream, a full reset draws other numbers. Then the past must not show."""
    at = runs.calm(lab)
    if streams.per_row(lab):
        full = with_reset(lab, Reset())
        found = compare(lab, full, masked, rows, start=at)
        return accuse(lab, full, masked, found, "compared with a full reset in place of the mask")
    if streams.steps_draw(lab) or at == 1:
        raise NotExercised("its rows share a stream, and its steps draw from it")
    early = with_reset(lab, Reset(rows=rows), at=1)
    found = compare(lab, early, masked, rows, start=at, shift=at - 1)
    found = streams.beyond_luck(lab, early, masked, found, since=at, shift=at - 1)
    context = "compared with the same mask before any step"
    return accuse(lab, early, masked, found, context, shift=at - 1)


@shared
def spares(lab: Lab) -> Divergence | None:
    for rows, masked in masked_runs(lab):
        if divergence := goes_on(lab, masked, [row for row in lab.rows if row not in rows]):
            return divergence
    return None


def goes_on(lab: Lab, masked: Recording, spared: list[int]) -> Divergence | None:
    """The rows outside the mask must go on as if there had been no reset."""
    main, at = runs.main(lab), runs.calm(lab)
    compared = False
    if Channel.OBSERVATION in own_channels(lab) and (counter := landmarks.clock(lab)):
        for row in spared if at + 1 < len(masked.frames) else ():
            before, after = masked.at(at - 1, row), masked.at(at + 1, row)
            steps = [counter.reads(seen.point) for seen in (before, after)]
            compared = True
            if (
                not (before.ended or after.ended)
                and steps[0] is not None
                and steps[1] != steps[0] + 1
            ):
                message = f"the row's count of steps went from {steps[0]} to {steps[1]} in one step"
                return masked.divergence(at + 1, row, message)
    if repeatability(lab).comparable:
        diffs = compare(lab, main, masked, spared, start=at + 1, shift=1)
        compared |= not diffs or streams.per_row(lab) or not streams.steps_draw(lab)
        diffs = streams.beyond_luck(lab, main, masked, diffs, shift=1)
        context = f"compared with a run without the reset at call {at + 1}, which spares this row"
        if divergence := accuse(lab, main, masked, diffs, context, shift=1):
            return divergence
    firsts = [e for e in masked.endings(lab.traits.autoreset) if e.row in spared and e.began == 1]
    found = landmarks.wrong_limit(lab, masked, firsts)
    require(found or compared or any("truncated" in ending.kind for ending in firsts), NOISY)
    return found


def after_ending(lab: Lab, ending: Episode, reset: Reset, following: Script) -> Recording:
    """The main run up to an ending, then a reset, then these calls."""
    lab.complete(try_mask(lab))
    return lab.play([*untended(runs.main(lab).script[: ending.tick + 1]), reset, *following])


def cancels(lab: Lab, ending: Episode) -> Divergence | None:
    """The first step after a masked reset of an ended row must be a step."""
    main = runs.main(lab)
    rows, tick = main.frames[ending.tick].ended, ending.tick + 2
    steps = main.script[tick : tick + 3] or lab.steps(3)
    masked = after_ending(lab, ending, Reset(rows=rows), steps)
    if streams.per_row(lab):
        waits = lab.traits.autoreset is Autoreset.NEXT_STEP and tick < len(main.frames)
        if waits and not compare(lab, main, masked, rows, start=tick - 1):
            return None  # the mask did just what the autoreset does
        full = after_ending(lab, ending, Reset(), steps)
        found = compare(lab, full, masked, rows, start=tick - 1)
        if found and found[0].tick < tick:
            raise Blocked
        return accuse(lab, full, masked, found, "compared with a full reset in place of the mask")
    first, row = runs.first_step(lab), ending.row
    other = first.with_actions({r: lab.actions.other_than(a) for r, a in enumerate(first.rows)})

    def acts(before: Script, among: Sequence[int]) -> bool:
        """Whether a step after these calls pays or heeds its action, in each of these rows."""
        ours, theirs = (lab.play([*before, step]) for step in (first, other))
        heeded = {diff.row for diff in compare(lab, ours, theirs, among)}
        return all(r in heeded or ours.frames[-1].rows[r].paid for r in among)

    # A step may do neither by chance, so both sides are tried on several starts.
    if any(acts([*masked.script[: tick - 1], *[Reset(rows=rows)] * n], [row]) for n in range(1, 5)):
        return None
    if not all(acts([Reset(lab.seed + n)], lab.rows) for n in range(4)):
        raise NotExercised("a first step cannot be told from a restart")
    message = "the first step after the mask paid nothing and ignored its action, as a restart does"
    return masked.divergence(tick, row, message)


def keeps_pending(lab: Lab, ending: Episode) -> Divergence | None:
    """A row that has ended, and is outside the mask, must restart at the next step."""
    main, tick, row = runs.main(lab), ending.tick + 2, ending.row
    others = [team for other in lab.rows if row not in (team := lab.team_of(other))]
    require(others, "there is only one row")
    following = main.script[ending.following : ending.following + 3]
    masked = after_ending(lab, ending, Reset(rows=others[-1]), following)
    if not masked.at(ending.tick, row).ended or masked.at(ending.tick - 1, row).ended:
        raise NotExercised("the episode did not end there a second time")
    seen, usual = masked.at(tick, row), main.at(ending.following, row)
    if (seen.paid and not usual.paid) or (seen.ended and not usual.ended):
        return masked.divergence(tick, row, f"the row should have restarted, and returned {seen}")
    if repeatability(lab).comparable and streams.per_row(lab):
        found = compare(lab, main, masked, [row], start=tick, shift=1)
        return accuse(lab, main, masked, found, "compared with a run without the mask", shift=1)
    lab.basis, stale = Basis.APPEARANCE, landmarks.stale_start(lab, [(masked, tick, row)])
    if not (stale or landmarks.ordinary_steps(lab).rewards.all()):
        beginnings.look_begun(lab, [(masked.at(ending.tick, row).point, seen.point)])
    return stale


def observes_anew(lab: Lab, rows: Mask, row: int) -> bool:
    """Whether a spared row shows other noise at each masked reset."""
    at = runs.calm(lab)
    run = lab.play([*runs.opening(lab)[:at], *[Reset(rows=rows)] * 2])
    return not equal(run.at(at, row).point, run.at(at + 1, row).point) and not streams.is_quiet(lab)
