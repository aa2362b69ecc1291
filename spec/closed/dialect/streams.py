"""Random streams: one for each row or one for the batch, and when they are drawn from.

With one stream, a row's draws depend on how many the other rows have made. That is a dialect, and
it has to be told from rows that really disturb each other.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from contextlib import suppress

from vecspec.spec.blame import Channel
from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.actions import Act, Script, fingerprint
from vecspec.spec.closed.dialect.repeating import compare, own_channels, tolerance
from vecspec.spec.closed.dialect.starts import record_starts, samples, samples_in
from vecspec.spec.closed.differences import Difference, row_difference
from vecspec.spec.closed.lab import Lab, Session, shared
from vecspec.spec.closed.recording import Recording
from vecspec.spec.closed.relation import if_possible
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset, Seeding
from vecspec.spec.verdicts import Avoided, Divergence

_RESETS = 8


def position(lab: Lab, script: Script, num_envs: int | None = None) -> Recording:
    """Where the streams stand after a script: the episodes that unseeded resets then begin."""

    def drive(session: Session) -> None:
        lab.perform(session, script)
        done = len(session.recording.frames)
        session.do(Reset())
        for _ in range(_RESETS):
            # The second reset in a row finds no autoreset pending, whatever the first one missed.
            session.do(Reset())
            session.do(runs.choose(lab, session, 1, [0] * session.width))
        del session.recording.frames[:done]

    return lab.complete(lab.record(("position", fingerprint(script)), drive, num_envs))


def moved(lab: Lab, first: Recording, second: Recording, rows: Iterable[int] | None = None) -> bool:
    return bool(compare(lab, first, second, rows))


@shared
def positions_tell(lab: Lab) -> bool:
    """Whether the beginning of an episode shows where the streams stand."""
    if Channel.OBSERVATION not in own_channels(lab):
        return False
    columns = zip(*(sample.keys for sample in samples(lab)), strict=True)
    here, on = position(lab, [Reset(lab.seed)]), position(lab, [Reset(lab.seed), Reset()])
    every_row_moves = len(compare(lab, here, on)) == len(lab.rows)
    return every_row_moves and all(len(set(keys)) > 1 for keys in columns)


@shared
def is_random(lab: Lab) -> bool:
    """Whether any two episodes differ that get the same actions."""
    if any(len(set(keys)) > 1 for keys in zip(*(s.keys for s in samples(lab)), strict=True)):
        return True
    script = runs.main(lab).script[: limits.LONG_STEPS]
    other = lab.play([Reset(lab.seed + 1000), Reset(), *script[1:]])
    return bool(compare(lab, runs.main(lab), other, start=1, shift=1))


@shared
def steps_draw(lab: Lab) -> bool:
    """Whether steps may draw from the streams, and not only resets."""
    if not is_random(lab):
        return False
    script, main = runs.opening(lab), runs.main(lab)
    live = next((t for t, f in enumerate(main.frames[: len(script)]) if f.ended), len(script))
    if live < 2 or not positions_tell(lab):
        return True
    return moved(lab, position(lab, script[:1]), position(lab, script[:live]))


def is_quiet(lab: Lab) -> bool:
    """Whether it is known that no step draws, so that no noise can pass for a change."""
    return if_possible(steps_draw, lab) is False


def per_row(lab: Lab) -> bool:
    """Whether a row's draws are its own, whatever the other rows do."""
    if lab.traits.seeding is Seeding.NONE:
        return rows_have_streams(lab)
    return lab.traits.seeding is not Seeding.SHARED


def other_width(lab: Lab) -> int | None:
    if lab.has_one_width:
        return None
    return lab.outline.num_envs + (lab.traits.width_multiple or 1)


@shared
def rows_have_streams(lab: Lab) -> bool:
    """Whether there is evidence for a stream in each row, and none against."""
    if not is_random(lab):
        return True
    if lab.rig.profile.seeded_globally or not positions_tell(lab):
        return False
    start: Script = [Reset(lab.seed)]
    here, team, evidence = position(lab, start), lab.team_of(0), []
    others = [row for row in lab.rows if row not in team]
    if lab.traits.partial_reset and others:
        masked: Script = [*start, Reset(rows=team)]
        with suppress(Avoided):
            if lab.attempt(masked).error is None:
                evidence.append(not moved(lab, here, position(lab, masked), others))
    if (wider := other_width(lab)) and lab.attempt(start, wider).error is None:
        evidence.append(not moved(lab, here, position(lab, start, wider), team))
    return any(evidence) and not _restarts_follow_neighbours(lab)


def _restarts_follow_neighbours(lab: Lab) -> bool:
    """A row that is undisturbed until it restarts, and then gets another start, shares a stream."""
    main = runs.main(lab)
    restarts = {(e.following, e.row) for e in main.endings(lab.traits.autoreset)}
    for kept in kept_teams(lab):
        found = compare(lab, main, beside_others(lab, kept), kept)
        if found and found[0].channel is Channel.OBSERVATION and found[0][:2] in restarts:
            return True
    return False


def kept_teams(lab: Lab) -> list[tuple[int, ...]]:
    """The rows to watch while their neighbours act differently: those at the edges first."""
    rows = [0, lab.rows[-1], *lab.rows[1:3]][: max(2, lab.allowance.trials)]
    teams = list(dict.fromkeys(map(lab.team_of, rows)))
    return teams if len(teams) > 1 else []


def beside_others(lab: Lab, kept: tuple[int, ...]) -> Recording:
    return lab.play(runs.varied(lab, runs.opening(lab, far=0 in kept), kept))


def consecutive_seeds(lab: Lab, num_envs: int | None = None) -> Recording:
    return record_starts(lab, [lab.seed + step for step in range(6)], num_envs)


def off_the_offset(lab: Lab, run: Recording) -> Divergence | None:
    """Each row, given seed s, must play what the row before it plays with seed s + 1."""
    team, ticks = lab.outline.team, [sample.tick for sample in samples_in(run)]
    for (early, late), row in itertools.product(itertools.pairwise(ticks), run.rows[team:]):
        pairs = ((late + n, run.at(early + n, row), run.at(late + n, row - team)) for n in (0, 1))
        if diff := row_difference(pairs, row - team, tolerance(lab)):
            return run.divergence(
                *diff[:2], f"it is not what row {row} was with the seed before: {diff}"
            )
    return None


@shared
def seeds_by_offset(lab: Lab) -> bool:
    if len(lab.rows) == lab.outline.team or Channel.OBSERVATION not in own_channels(lab):
        return False
    run = consecutive_seeds(lab)
    varies = len({sample.keys for sample in samples_in(run)}) > 2
    return varies and off_the_offset(lab, run) is None


def in_step(lab: Lab, first: Recording, second: Recording, tick: int) -> bool:
    """Whether the two runs have made the same draws, up to and with this call."""
    if not positions_tell(lab):
        return not is_random(lab)
    ours, theirs = (position(lab, run.script[: tick + 1], run.num_envs) for run in (first, second))
    return not moved(lab, ours, theirs)


def luck_plays_no_part(
    lab: Lab, run: Recording, diff: Difference, since: int = 0, shift: int = 0
) -> bool:
    """Whether the row has drawn nothing since that call, so that a shared stream is no excuse."""
    tick, mode = diff.tick - shift, lab.traits.autoreset
    restarts = [(e.following, e.row) for e in run.endings(mode) if since < e.following <= tick]
    # A step that restarts a row at once has paid and flagged the old episode first.
    old = diff.channel is not Channel.OBSERVATION and mode is not Autoreset.NEXT_STEP
    if any(row == diff.row and when < tick + (not old) for when, row in restarts):
        return False
    if steps_draw(lab):
        return False
    if any(when == tick for when, _ in restarts) or not isinstance(run.frames[tick].call, Act):
        return True
    before, after = (position(lab, run.script[:stop], run.num_envs) for stop in (tick, tick + 1))
    return not moved(lab, before, after)


def beyond_luck(
    lab: Lab,
    first: Recording,
    second: Recording,
    found: list[Difference],
    since: int = 0,
    shift: int = 0,
) -> list[Difference]:
    """The differences that a shared stream does not account for."""
    if per_row(lab):
        return found
    return [
        diff
        for diff in found
        if luck_plays_no_part(lab, first, diff, since - shift, shift)
        and luck_plays_no_part(lab, second, diff, since)
    ]
