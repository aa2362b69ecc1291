"""One row keeps its actions while the others change theirs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from enum import StrEnum, auto

from vecspec.spec.blame import Channel
from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import (
    accuse,
    compare,
    own_channels,
    stood_still,
    tolerance,
)
from vecspec.spec.closed.differences import OBSERVATIONS, Difference
from vecspec.spec.closed.lab import Lab, Session, shared
from vecspec.spec.closed.recording import Recording
from vecspec.spec.closed.relation import require
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Blocked, Divergence, NotExercised


class Disturbance(StrEnum):
    ACTIONS = auto()  # before the other rows' episodes ended at other times
    ENDINGS = auto()
    FINAL = auto()
    REWARD = auto()  # the row is in the same state, and is paid otherwise


@shared
def disturbances(lab: Lab) -> dict[Disturbance, Divergence | None]:
    """The divergence of each kind that would have been seen."""
    tolerance(lab)
    main, teams = runs.main(lab), streams.kept_teams(lab)
    require(teams, "there is only one row")
    found: dict[Disturbance, Divergence | None] = {}
    for kept, other in _trials(lab, teams):
        parted, diffs = endings_part(main, other, kept), compare(lab, main, other, kept)
        equal_until = diffs[0].tick if diffs else len(other.frames)
        others = [row for row in lab.rows if row not in kept]
        paid = compare(lab, main, other, others, stop=equal_until, channels=[Channel.REWARD])
        felt = parted is not None and parted + 1 < equal_until
        shown = {
            Disturbance.ACTIONS: equal_until > 2 or not diffs,
            Disturbance.ENDINGS: felt and (streams.per_row(lab) or streams.is_quiet(lab)),
            Disturbance.REWARD: len(paid) == len(others),
        }
        found |= {kind: found.get(kind) for kind in shown if shown[kind]}
        for diff in diffs[:1]:
            early = parted is None or diff.tick < parted + _ends_show_later(lab, diff)
            if streams.beyond_luck(lab, main, other, [diff]) or (
                early and _same_luck(lab, main, other, diff, parted)
            ):
                context = "in a run where only the other rows got other actions"
                # Either run may be the wrong one, so show that in which the fault can be seen.
                pair = (other, main) if stood_still(main, diff.tick, diff.row) else (main, other)
                divergence = accuse(lab, *pair, compare(lab, *pair, [diff.row]), context)
                for kind in _kinds(lab, main, other, diff, parted):
                    found[kind] = found.get(kind) or divergence
    if found.get(Disturbance.ACTIONS):
        found.pop(Disturbance.ENDINGS, None)  # a row that is always disturbed says nothing more
    return found


def _kinds(
    lab: Lab, main: Recording, other: Recording, diff: Difference, parted: int | None
) -> Iterator[Disturbance]:
    late = parted is not None and diff.tick >= parted and diff.tick > 1
    kind = Disturbance.ENDINGS if late else Disturbance.ACTIONS
    yield Disturbance.FINAL if diff.channel is Channel.FINAL_OBSERVATION else kind
    moved = compare(lab, main, other, [diff.row], stop=diff.tick + 2, channels=OBSERVATIONS)
    if diff.channel is Channel.REWARD and own_channels(lab) >= OBSERVATIONS and not moved:
        yield Disturbance.REWARD


def disturbance(lab: Lab, kind: Disturbance, lacking: str) -> Divergence | None:
    found = disturbances(lab)
    if kind not in found:
        raise Blocked if undisturbed(lab) else NotExercised(lacking)
    return found[kind]


def _trials(lab: Lab, teams: list[tuple[int, ...]]) -> Iterator[tuple[tuple[int, ...], Recording]]:
    yield from ((kept, streams.beside_others(lab, kept)) for kept in teams)
    if streams.per_row(lab):
        return
    # With one stream only a row's first episode tells, so the others should end within it in one
    # run and not in another. A held action ends an episode early, and a see-saw ends it late.
    script, ends = runs.opening(lab), runs.main(lab).endings(lab.traits.autoreset)
    for kept, period in itertools.product(teams, (1, 2, 3)):
        stop = next((ending.tick + 1 for ending in ends if ending.row in kept), len(script))
        others = [row for row in lab.rows if row not in kept]
        calls = [
            call.with_actions(
                dict.fromkeys(others, lab.actions.pick(kept[0], tick % period, period))
            )
            if isinstance(call, Act)
            else call
            for tick, call in enumerate(script[:stop])
        ]
        yield kept, lab.play(calls)


def endings_part(first: Recording, second: Recording, kept: tuple[int, ...]) -> int | None:
    """The first call at which another row ends in one run and not in the other."""
    for tick, (ours, theirs) in enumerate(zip(first.frames, second.frames, strict=False)):
        if (set(ours.ended) ^ set(theirs.ended)) - set(kept):
            return tick
    return None


def _ends_show_later(lab: Lab, diff: Difference) -> bool:
    return lab.traits.autoreset is Autoreset.NEXT_STEP or diff.channel is not Channel.OBSERVATION


def _same_luck(
    lab: Lab, main: Recording, other: Recording, diff: Difference, parted: int | None
) -> bool:
    """Whether the shared stream stands alike in both runs, at every point that is tried."""
    last = (parted or min(len(main.frames), len(other.frames))) - 1
    ticks = {min(tick, last) for tick in (1, 2, 3, diff.tick - 1, diff.tick, diff.tick + 1, last)}
    level = max(ticks) > 0 and all(streams.in_step(lab, main, other, t) for t in ticks if t > 0)
    return level and (lab.edition == 1 or _each_row_draws_alike(lab, main, other, diff.tick))


def _each_row_draws_alike(lab: Lab, main: Recording, other: Recording, tick: int) -> bool:
    """One row may draw more in a step and another less, and so move the luck of a row between."""
    for row in lab.rows[: limits.MANY]:
        mixed = [
            ours.with_actions({row: theirs.rows[row]})
            if isinstance(ours, Act) and isinstance(theirs, Act)
            else ours
            for ours, theirs in zip(main.script[: tick + 1], other.script, strict=False)
        ]
        if not streams.in_step(lab, main, lab.play(mixed), tick):
            return False
    return True


def undisturbed(lab: Lab) -> Divergence | None:
    return next(filter(None, disturbances(lab).values()), None)


@shared
def widths(lab: Lab) -> list[int]:
    """Other values of `num_envs` to try: none if the user has chosen one, or it is built once."""
    if lab.has_one_width:
        return []
    multiple = lab.traits.width_multiple or 1
    return sorted({n + -n % multiple for n in lab.allowance.widths} - {lab.outline.num_envs})


def at_width(lab: Lab, num_envs: int, steps: int = 12) -> Recording:
    """The main run's first calls, in a batch of another width."""

    def drive(session: Session) -> None:
        session.audits = num_envs < 4
        session.do(Reset(lab.seed))
        for tick in range(1, steps + 1):
            ended = session.do(runs.choose(lab, session, tick, tended=lab.tends)).ended
            if ended and lab.stops:
                return

    return lab.complete(lab.record(("width", steps), drive, num_envs))


def misplaced_actions(lab: Lab) -> Divergence | None:
    """Where rows disturb each other: one row's actions that move another row, and not itself."""
    if len(lab.rows) == lab.outline.team or not disturbances(lab).get(Disturbance.ACTIONS):
        return None
    main, team = runs.main(lab), lab.team_of(0)
    others = tuple(row for row in lab.rows if row not in team)
    other = lab.play(runs.varied(lab, main.script[: runs.calm(lab)], others))
    moved = compare(lab, main, other, channels=OBSERVATIONS)
    if not moved or any(diff.row in team for diff in moved):
        return None
    return accuse(lab, main, other, moved, "when only row 0 got other actions, and ignored them")


def deaf_row(lab: Lab) -> Divergence | None:
    main, other = runs.main(lab), lab.play(runs.varied(lab, runs.opening(lab)))
    # With one stream, an ending at another call changes every row's luck.
    stop = None if streams.per_row(lab) else endings_part(main, other, ())
    first = {diff.row: diff.tick for diff in compare(lab, main, other, stop=stop)}
    require(first, "the actions made no difference to any row")
    for row in (row for row in main.rows if row not in first):
        equal_until = min([len(other.frames), *(d.tick for d in compare(lab, main, other, [row]))])
        long = equal_until > limits.ENOUGH
        require(long and max(first.values()) <= 2, f"the actions made no difference to row {row}")
        message = "other actions changed every other row at once, and not this one"
        return other.divergence(equal_until - 1, row, message)
    return None
