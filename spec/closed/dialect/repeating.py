"""Whether runs repeat: tells a nondeterministic simulator from one whose seeding is at fault."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum, auto

import numpy as np

from vecspec.spec.blame import Channel
from vecspec.spec.closed import generators, limits, runs
from vecspec.spec.closed.actions import Act, Script
from vecspec.spec.closed.differences import (
    OBSERVATIONS,
    RESULTS,
    Difference,
    differences,
    distance,
    equal,
)
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.recording import Recording
from vecspec.spec.closed.relation import require
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset, Seeding
from vecspec.spec.verdicts import Divergence, NotExercised, Unsupported


class Twins(StrEnum):
    """How two instances compare that get the same seed and actions."""

    EQUAL = auto()
    ROUNDING = auto()
    NOISE = auto()  # they start alike, and part during an episode
    SEED_LOST = auto()  # they start apart, or follow a global generator
    RESTART = auto()  # they part when a row restarts


@dataclass(frozen=True)
class Repeatability:
    twins: Twins
    divergence: Divergence | None = None

    @property
    def comparable(self) -> bool:
        return self.twins in (Twins.EQUAL, Twins.ROUNDING)


def twin(lab: Lab) -> Recording:
    """The first run's calls, made on another instance."""
    first = runs.scout(lab)
    if len(first.frames) < 2:
        runs.main(lab)  # reports why
    return lab.play(first.script[: _twin_calls(lab, first)], tag="twin")


def needs_global_seed(lab: Lab) -> tuple[str, ...]:
    """The global generators that it draws from, if its runs do not repeat."""
    names = twin(lab).drew_from
    return names if names and differences(runs.scout(lab), twin(lab), lab.tolerance) else ()


@shared
def repeatability(lab: Lab) -> Repeatability:
    first, second = runs.scout(lab), twin(lab)
    exact = differences(first, second, 0.0)
    if not exact:
        return Repeatability(Twins.EQUAL)
    allowed = max(limits.ROUNDING, lab.tolerance)
    rounding = all(diff.size <= allowed for diff in exact)
    found = (
        differences(first, second, 10 * allowed) if min(g.size for g in exact) <= allowed else exact
    )
    if rounding and not found:
        return Repeatability(Twins.ROUNDING)
    found = found or [diff for diff in exact if diff.size > allowed]
    twins, why = _explain(lab, second.script, first, found)
    message = f"two instances got the same seed and actions, and {found[0]}{why}"
    return Repeatability(twins, second.divergence(found[0].tick, found[0].row, message))


def _twin_calls(lab: Lab, run: Recording) -> int:
    ends = [tick for tick, frame in enumerate(run.frames) if frame.ended]
    if ends and runs.is_short(lab, run):
        return len(run.frames)
    return max(2 * lab.allowance.least_steps, ends[0] + 4 if ends else 0)


def _explain(
    lab: Lab, script: Script, first: Recording, found: list[Difference]
) -> tuple[Twins, str]:
    if lab.traits.seeding is Seeding.NONE:
        return Twins.NOISE, ""
    if found[0].tick == 0 and _start_is_lost(lab, first, found[0]):
        return Twins.SEED_LOST, ". The seed does not decide how the episode starts"
    if all(_at_restart(lab, first, diff) for diff in found if diff.tick == found[0].tick):
        # One row may part there by chance, but then another channels within its first episode.
        ended = next(tick for tick, frame in enumerate(first.frames) if frame.ended)
        if found[0].tick >= ended and (found[0].tick <= ended + 2 or len(found) > 1):
            return Twins.RESTART, ". The new episode does not follow from the seed"
    part = script[: found[0].tick + 3]
    pair = (lab.attempt(part, tag=tag, scramble=1) for tag in ("pinned", "pinned twin"))
    if not differences(next(pair), next(pair), lab.tolerance) and _parts_again(lab, part, first):
        return Twins.SEED_LOST, ". It draws from a global generator, which the seed does not reach"
    return Twins.NOISE, ""


def _parts_again(lab: Lab, script: Script, first: Recording) -> bool:
    """Rare noise may skip a pair of runs. Then it is not the global generators that decide."""
    pinned = [lab.attempt(script, tag=f"pinned {n}", scramble=n // 2 + 2) for n in range(6)]
    alike = not any(
        differences(a, b, lab.tolerance) for a, b in zip(pinned[::2], pinned[1::2], strict=True)
    )
    return alike and any(
        differences(pinned[0], other, lab.tolerance) for other in (*pinned[2::2], first)
    )


def _start_is_lost(lab: Lab, first: Recording, diff: Difference) -> bool:
    """Whether the twins start about as far apart as two seeds do, and further than noise would."""
    start, other = first.at(0, diff.row).point, lab.play([Reset(lab.seed + 1000)])
    between_seeds = max(
        distance(first.at(0, row).point, other.at(0, row).point) for row in first.rows
    )
    travelled = max(distance(start, frame.rows[diff.row].point) for frame in first.frames)
    twin = lab.play([Reset(lab.seed)], tag="twin")
    apart = max(
        diff.size, *(distance(first.at(0, r).point, twin.at(0, r).point) for r in first.rows)
    )
    least = max(between_seeds * limits.SEED_SHARE, travelled * limits.TRAVEL_SHARE)
    return not np.isfinite(apart) or apart > least


def _at_restart(lab: Lab, run: Recording, diff: Difference) -> bool:
    same_step = lab.rig.profile.declared.autoreset is not Autoreset.NEXT_STEP
    if same_step and diff.channel is Channel.OBSERVATION and run.at(diff.tick, diff.row).ended:
        return True
    return any(run.at(t, diff.row).ended for t in range(max(diff.tick - 2, 0), diff.tick))


def tolerance(lab: Lab) -> float:
    """How far two runs may differ. Gives the check up if runs do not repeat at all."""
    found = repeatability(lab)
    require(found.comparable, "runs with one seed do not repeat, so they cannot be compared")
    return lab.tolerance if found.twins is Twins.EQUAL else 10 * max(limits.ROUNDING, lab.tolerance)


def after_history(lab: Lab, history: Script, far: bool = False) -> tuple[Recording, int]:
    """The opening on a used instance, and the call at which it begins."""
    script = runs.opening(lab, far)
    done = len(lab.play(history).frames) if lab.traits.autoreset is Autoreset.DISABLED else None
    return lab.play([*history[:done], *script]), len(history[:done])


@shared
def stepped_history(lab: Lab) -> Script:
    """Another seed and other actions, up to a call at which no row has just ended."""
    script = [Reset(lab.seed + 1000), *runs.varied(lab, runs.opening(lab))[1:]]
    frames = lab.play(script[: 12 * lab.allowance.trials]).frames
    last = max(tick for tick, frame in enumerate(frames) if not frame.ended)
    return [frame.call for frame in frames[: last + 1]]


@shared
def own_channels(lab: Lab) -> frozenset[Channel]:
    """The channels that a row's own episode decides: not those scaled by running statistics.

    Only a wrapper may keep such statistics, or a subject that declares that it changes values.
    """
    declared, channels = lab.rig.profile.declared, set(RESULTS)
    suspects = (
        (OBSERVATIONS, declared.changes_observations),
        (frozenset({Channel.REWARD}), declared.changes_rewards),
    )
    for group, said in suspects:
        may = said or (lab.traits.wrapper and said is None)
        if may and (not repeatability(lab).comparable or _pooled(lab, group, bool(said))):
            channels -= group
    return frozenset(channels)


def _pooled(lab: Lab, group: frozenset[Channel], declared: bool) -> bool:
    """Running statistics outlive a reset, and carry one row's values into the others'."""
    main, allowed = runs.main(lab), tolerance(lab)
    if lab.traits.seeding is not Seeding.NONE:
        used, start = after_history(lab, stepped_history(lab))
        if not differences(main, used, allowed, channels=group, start=start, shift=start):
            return False
        if declared or Channel.REWARD in group:
            return True
    kept = lab.team_of(0)
    other = lab.play(runs.varied(lab, runs.opening(lab), kept))
    return len(main.rows) == len(kept) or bool(differences(main, other, allowed, kept, group))


def compare(
    lab: Lab,
    first: Recording,
    second: Recording,
    rows: Iterable[int] | None = None,
    start: int = 0,
    stop: int | None = None,
    shift: int = 0,
    channels: Collection[Channel] = RESULTS,
) -> list[Difference]:
    """The differences between two runs that differ in their history or in other rows."""
    judged = own_channels(lab) & frozenset(channels)
    return differences(first, second, tolerance(lab), rows, judged, start, stop, shift)


def accuse(
    lab: Lab,
    first: Recording,
    second: Recording,
    found: list[Difference],
    context: str,
    shift: int = 0,
) -> Divergence | None:
    """The first difference as a divergence, once both runs have repeated themselves that far."""
    if not found:
        return None
    diff = found[0]
    for run, tick in ((first, diff.tick - shift), (second, diff.tick)):
        again = lab.play(run.script[: tick + 1], run.num_envs, tag="again")
        if differences(run, again, tolerance(lab)):
            raise NotExercised("runs with one seed do not always repeat, so they prove nothing")
    ours, theirs = (
        stood_still(second, diff.tick, diff.row),
        stood_still(first, diff.tick - shift, diff.row),
    )
    where = "" if ours == theirs else ". The row stood still" + " in the other run" * theirs
    return second.divergence(diff.tick, diff.row, f"{context}, {diff}{where}")


def stood_still(run: Recording, tick: int, row: int) -> bool:
    stepped = isinstance(run.frames[tick].call, Act)
    return stepped and equal(run.at(tick - 1, row).point, run.at(tick, row).point)


def repeats_from_construction(lab: Lab) -> Divergence | None:
    """For a reset that takes no seed: the constructor takes one, or sets the global generators."""

    def sets_them() -> bool:
        first, second = (
            lab.using(lambda _: generators.states(), scramble=n)[0] or {} for n in (1, 2)
        )
        return any(second.get(name) == state for name, state in first.items())

    require(not lab.traits.reuse_instance, "it takes two instances to show that")
    found, takes = repeatability(lab), lab.rig.source.takes_seed
    if found.comparable and (takes or twin(lab).drew_from):
        return None
    if not (lab.traits.closed and (takes or sets_them())):
        raise Unsupported("needs a seed at reset or at construction")
    if found.divergence is None or found.divergence.tick:
        tolerance(lab)
        return None
    how = "`seed`" if takes else "the global generators' seed, which it sets,"
    return replace(
        found.divergence, message=f"{found.divergence.message} So {how} does not reach it."
    )
