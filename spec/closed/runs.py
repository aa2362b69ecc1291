"""The runs that most relations start from."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from vecspec.spec.closed import generators, limits
from vecspec.spec.closed.actions import Act, Script
from vecspec.spec.closed.lab import Lab, Session, shared
from vecspec.spec.closed.recording import Episode, Recording, condense
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.values import snapshot, split_rows
from vecspec.spec.verdicts import Avoided, Blocked, NotExercised

_OPENING, _AFTER_LIMIT = 60, 12
"""The calls of a long run's opening, and those that a replay makes after a time limit."""


class BadPolicy(NotExercised):
    """The user's policy failed, which is no fault of the subject."""


def choose(lab: Lab, session: Session, tick: int, rows: Any = None, tended: bool = False) -> Act:
    """The next step: the policy's, if there is one."""
    drawn = lab.actions.act(rows or range(session.width), tick, tended=tended)
    if not lab.rig.settings.policy:
        return drawn
    policy = lab.rig.source.load(lab.rig.settings.policy)
    try:
        with generators.set_aside():  # a replay, which has no policy, must draw the same numbers
            generators.seed(lab.seed + tick)
            actions = split_rows(snapshot(policy(copy.deepcopy(session.observations))))
        if len(actions) != session.width or _shapes(actions[0]) != _shapes(drawn.rows[0]):
            wanted = f"{session.width} rows of {lab.outline.spaces.single_action}"
            raise ValueError(f"it returned {len(actions)} rows like {actions[0]!r}, not {wanted}")
    except Exception as error:
        raise BadPolicy(f"the policy failed: {type(error).__name__}: {error}") from None
    return Act(tuple(actions), tended)


def _shapes(action: Any) -> Any:
    if isinstance(action, dict):
        return {key: _shapes(item) for key, item in action.items()}
    if isinstance(action, tuple):
        return tuple(map(_shapes, action))
    return getattr(condense(action), "shape", ())


def _episodes(
    lab: Lab, long: bool, tended: bool, past_end: int | None
) -> Callable[[Session], None]:
    """Drive episodes to their end. `past_end` is the number of steps after the first ending."""
    allowed = lab.allowance
    least = limits.LONG_STEPS if long else allowed.least_steps

    def drive(session: Session) -> None:
        session.audits = not long
        session.do(Reset(lab.seed))
        tick, stop, ended = 0, allowed.max_steps, False
        while tick < stop:
            tick += 1
            try:
                frame = session.do(choose(lab, session, tick, tended=tended))
            except Avoided:
                return
            if frame.ended and not ended:
                # Twice as far shows whether a second episode is like the first.
                wanted = max(least, tick + min(tick + 5, allowed.past_end))
                stop = min(wanted, max(stop, tick + 3)) if past_end is None else tick + past_end
                ended = True

    return drive


def scout(lab: Lab) -> Recording:
    """A run in which the kit resets nothing, and so sees what the subject does by itself."""
    past_end = 3 if lab.rig.profile.declared.autoreset is Autoreset.DISABLED else None
    return lab.record(("episodes", past_end), _episodes(lab, False, False, past_end))


def main(lab: Lab, num_envs: int | None = None, long: bool = False) -> Recording:
    """A seeded run through some episodes, as far as the subject lets it go."""
    past_end = 0 if lab.stops else None
    key = "tended" if lab.tends else past_end
    drive = _episodes(lab, long, lab.tends, past_end)
    run = lab.record(("long" if long else "episodes", key), drive, num_envs)
    if run.error and run.error not in lab.errors:
        lab.errors.append(run.error)
    if len(run.frames) < 2:
        cause = run.error.message if run.error else "its steps hang or crash"
        raise Blocked(f"a call failed first: {cause}")
    return run


def may_run_long(lab: Lab, run: Recording) -> bool:
    return len(run.frames) < limits.LONG_STEPS <= lab.allowance.max_steps


def with_limit(lab: Lab) -> Recording:
    """The main run, or a longer one if that has seen too little of a time limit."""
    run = main(lab)
    cut = sum("truncated" in ending.kind for ending in run.endings(lab.traits.autoreset))
    return main(lab, long=True) if cut < limits.FEW and may_run_long(lab, run) else run


def endings(lab: Lab, run: Recording | None = None, followed: int = 0) -> list[Episode]:
    """The episodes that ended, with this many calls from the start of the next one on."""
    run = run or main(lab)
    found = run.endings(lab.traits.autoreset)
    found = [e for e in found if not followed or e.following + followed <= len(run.frames)]
    if not found:
        raise NotExercised(_no_ending(lab, run))
    return found


def _no_ending(lab: Lab, run: Recording) -> str:
    steps, limit = len(run.frames) - 1, declared_limit(lab) or 0
    more = (
        f"pass --max-steps {limit + 1} for its time limit"
        if limit >= steps
        else "raise --max-steps"
    )
    return f"no episode ended within {steps} steps: {more}, or give a --policy that ends one"


def never_ends(lab: Lab) -> str:
    """A note for the user, if no episode has ended."""
    run = scout(lab)
    if run.error or len(run.frames) < 2 or any(frame.ended for frame in run.frames):
        return ""
    return f"The clauses about endings cannot be checked, since {_no_ending(lab, run)}."


@shared
def declared_limit(lab: Lab, in_steps: bool = False) -> int | None:
    return lab.using(lambda session: session.declared_limit(in_steps))[0]


def first_of_each_kind(lab: Lab, found: list[Episode]) -> list[Episode]:
    """One ending for each combination of flags; only the first where a replay is costly."""
    kinds = {ending.kind: ending for ending in reversed(found)}
    first, *others = sorted(kinds.values(), key=lambda ending: ending.tick)
    return [first, *(ending for ending in others if ending.tick <= lab.allowance.far)]


def is_short(lab: Lab, run: Recording) -> bool:
    return len(run.frames) <= lab.allowance.whole


@shared
def opening(lab: Lab, far: bool = False) -> Script:
    """As much of the main run as is worth replaying many times.

    One replay of each relation goes `far`, past a time limit, where a step count shows at last.
    """
    run = main(lab)
    if is_short(lab, run):
        return run.script
    ends = run.endings(lab.traits.autoreset)
    ticks = [e.tick for e in ends if run.at(e.tick, e.row).truncated] or [e.tick for e in ends]
    reached = far and ticks and ticks[0] <= lab.allowance.far
    return run.script[: max(_OPENING, ticks[0] + _AFTER_LIMIT if reached else 0)]


@shared
def first_step(lab: Lab) -> Act:
    call = main(lab).frames[1].call
    assert isinstance(call, Act)
    return call


@shared
def calm(lab: Lab) -> int:
    """How many calls of the main run, and a few at most, come before any row ends."""
    frames = main(lab).frames[:6]
    return next((tick for tick, frame in enumerate(frames) if frame.ended), len(frames))


def varied(lab: Lab, script: Script, kept: tuple[int, ...] = (), variant: int = 1) -> Script:
    """The script with other actions for all rows but the kept ones."""

    def vary(tick: int, call: Act) -> Act:
        others = (row for row in range(len(call.rows)) if row not in kept)
        if tick == 1:  # so that even a run of one step is sure to differ
            return call.with_actions({r: lab.actions.other_than(call.rows[r]) for r in others})
        return call.with_actions({row: lab.actions.pick(row, tick, variant) for row in others})

    return [vary(t, call) if isinstance(call, Act) else call for t, call in enumerate(script)]


def untended(script: Script) -> Script:
    """The script, with the rows that end at its last call left as they are."""
    *before, last = script
    return [*before, replace(last, tended=False) if isinstance(last, Act) else last]


def with_other_action(lab: Lab, script: Script, tick: int, row: int) -> Script:
    call = script[tick]
    assert isinstance(call, Act)
    other = call.with_actions({row: lab.actions.other_than(call.rows[row])})
    return [*script[:tick], other, *script[tick + 1 :]]
