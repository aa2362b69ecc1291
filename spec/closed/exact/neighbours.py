"""One row keeps its actions while the others change theirs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from enum import StrEnum, auto

from vecspec.spec.blame import Channel
from vecspec.spec.closed import runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import accuse, compare, tolerance
from vecspec.spec.closed.differences import Difference
from vecspec.spec.closed.lab import Lab, Session, shared
from vecspec.spec.closed.recording import Recording
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Divergence, NotExercised


class Disturbance(StrEnum):
    ACTIONS = auto()  # before the other rows' episodes ended at other times
    ENDINGS = auto()
    FINAL = auto()


@shared
def disturbances(lab: Lab) -> dict[Disturbance, Divergence | None]:
    """The divergence of each kind that could have been seen."""
    tolerance(lab)
    main, teams = runs.main(lab), streams.kept_teams(lab)
    if not teams:
        raise NotExercised("there is only one row")
    found: dict[Disturbance, Divergence | None] = {Disturbance.ACTIONS: None}
    for kept, other in _trials(lab, teams):
        parted = _endings_part(main, other, kept)
        if parted is not None and (streams.per_row(lab) or not streams.steps_draw(lab)):
            found.setdefault(Disturbance.ENDINGS, None)
        for diff in compare(lab, main, other, kept)[:1]:
            early = parted is None or diff.tick < parted + _ends_show_later(lab, diff)
            if streams.beyond_luck(lab, main, other, [diff]) or (
                early and _same_luck(lab, main, other, diff, parted)
            ):
                late = parted is not None and diff.tick >= parted and diff.tick > 1
                kind = Disturbance.ENDINGS if late else Disturbance.ACTIONS
                context = "in a run where only the other rows got other actions"
                divergence = accuse(lab, main, other, [diff], context)
                kind = Disturbance.FINAL if diff.channel is Channel.FINAL_OBSERVATION else kind
                found[kind] = found.get(kind) or divergence
    if found[Disturbance.ACTIONS]:
        found.pop(Disturbance.ENDINGS, None)  # a row that is always disturbed says nothing more
    return found


def _trials(lab: Lab, teams: list[tuple[int, ...]]) -> Iterator[tuple[tuple[int, ...], Recording]]:
    yield from ((kept, streams.beside_others(lab, kept)) for kept in teams)
    if streams.per_row(lab) or lab.traits.slow_start:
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


def _endings_part(first: Recording, second: Recording, kept: tuple[int, ...]) -> int | None:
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
    return max(ticks) > 0 and all(streams.in_step(lab, main, other, t) for t in ticks if t > 0)


def undisturbed(lab: Lab) -> Divergence | None:
    return next(filter(None, disturbances(lab).values()), None)


@shared
def widths(lab: Lab) -> list[int]:
    """Other values of `num_envs` to try: none if the user has chosen one."""
    if lab.rig.settings.num_envs:
        return []
    wanted = (1, 5) if lab.traits.slow_start else (1, 2, 3, 5, 7, 9, 17, 33, 65)
    multiple = lab.traits.width_multiple or 1
    return sorted({n + -n % multiple for n in wanted} - {lab.outline.num_envs})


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
