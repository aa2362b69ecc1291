"""Replays each row of a run on the single env that the user names with `--against`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from vecspec.spec.blame import Channel
from vecspec.spec.closed import runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.starts import starts_are_rich
from vecspec.spec.closed.differences import RESULTS, Difference, row_difference
from vecspec.spec.closed.exact import neighbours
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.recording import Recording, Seen, point_of
from vecspec.spec.closed.relation import Relation, if_possible, require
from vecspec.spec.model import RowResult
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset, Flags, Seeding
from vecspec.spec.values import snapshot
from vecspec.spec.verdicts import Basis, Divergence, NotExercised


class BadSingleEnv(NotExercised):
    """The user's single env failed, which is no fault of the subject."""


@contextmanager
def _blamed(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise BadSingleEnv(f"--against: {what} the single env failed: {cause}") from None


class SingleEnv:
    """A Gymnasium env, with its results in the form of a row's."""

    def __init__(self, lab: Lab) -> None:
        self._flags = lab.traits.flags
        with _blamed("building"):
            self._env = lab.rig.source.load(lab.rig.settings.against or "")()

    def reset(self, seed: int | None) -> Seen:
        with _blamed("resetting"):
            observation, _ = self._env.reset(seed=seed)
        return Seen.of(RowResult(snapshot(observation), terminated=False))

    def step(self, action: Any) -> Seen:
        with _blamed("stepping"):
            observation, reward, terminated, truncated, _ = self._env.step(snapshot(action))
        if terminated and truncated and self._flags in (Flags.ONE, Flags.TRUNCATION_WINS):
            terminated = self._flags is Flags.ONE
            truncated = not terminated
        return Seen.of(RowResult(*snapshot((observation, None, reward, terminated, truncated))))

    def close(self) -> None:
        with _blamed("closing"):
            getattr(self._env, "close", lambda: None)()


def try_single(lab: Lab) -> None:
    """Raises `BadSingleEnv` unless it can be built, reset and stepped as a row can."""
    with closing(SingleEnv(lab)) as env:
        size, wanted = (
            len(env.reset(lab.seed).point),
            len(Seen.of(RowResult(snapshot(lab.outline.like))).point),
        )
        env.step(lab.actions.pick(0, 1))
    if size != wanted:
        raise BadSingleEnv(
            f"--against: the single env's observation has {size} numbers, and one row of "
            f"{lab.outline.spaces.single_observation} has {wanted}. "
            "Name the env that a row simulates"
        )


def _expected(
    lab: Lab, env: SingleEnv, run: Recording, row: int, seed: int | None
) -> Iterator[Seen]:
    """What the model of a batched env makes of the single env, given the row's actions."""
    seen = env.reset(seed)
    yield seen
    for call in run.script[1:]:
        assert isinstance(call, Act)
        if seen.ended and lab.traits.autoreset is Autoreset.NEXT_STEP:
            seen = env.reset(None)._replace(reward=point_of(0.0))
        else:
            seen = env.step(call.rows[row])
        if seen.ended and (call.tended or lab.traits.autoreset is Autoreset.SAME_STEP):
            fresh = env.reset(None)
            seen = seen._replace(observation=fresh.observation, point=fresh.point, final=seen[0])
        yield seen


def _against_single(
    lab: Lab, run: Recording, row: int, seed: int | None, first_episode: bool = False
) -> Difference | None:
    """With `first_episode`, the row's later starts are its own affair."""
    ends = [e for e in run.endings(lab.traits.autoreset) if e.row == row and first_episode]
    stop = ends[0].tick + 1 if ends else len(run.frames)
    channels = RESULTS if lab.traits.final_observation else RESULTS - {Channel.FINAL_OBSERVATION}
    with closing(SingleEnv(lab)) as env:
        expected = list(zip(range(stop), _expected(lab, env, run, row, seed), strict=False))
    pairs = [(tick, wanted, run.at(tick, row)) for tick, wanted in expected]
    if ends and pairs[-1][1].final is not None:
        tick, wanted, seen = pairs[-1]
        pairs[-1] = tick, wanted._replace(observation=seen.observation, point=seen.point), seen
    return row_difference(pairs, row, lab.tolerance, channels, forgives_drift=False)


@shared
def disagreement(lab: Lab) -> Divergence | None:
    """Raises `NotExercised` if no row could be compared."""
    main, compared = runs.main(lab), False
    for run, seeds, sure, whole in _pairings(lab, main):
        for row, seed in enumerate(seeds):
            diff = lab.apart(partial(_against_single, lab, run, row, seed, first_episode=not whole))
            if diff and (sure or diff.tick > 0):
                message = (
                    f"compared with the single env with seed {seed}, {diff} "
                    f"(the tolerance is {lab.tolerance:g}, absolute plus relative)"
                )
                return run.divergence(diff.tick, row, message)
            compared |= diff is None
    require(compared, "no seed makes the single env begin as a row does")
    return None


def _pairings(lab: Lab, main: Recording) -> list[tuple[Recording, list[int], bool, bool]]:
    """Runs and their rows' seeds; whether these are sure, and hold beyond the first episode."""
    offsets, long = [lab.seed + row for row in main.rows], runs.may_run_long(lab, main)
    if if_possible(streams.is_random, lab) is False or lab.traits.seeding is Seeding.OFFSET:
        return [(runs.main(lab, long=long), offsets, True, True)]
    quiet = streams.is_quiet(lab)
    # Where starts never match by chance, one that does shows that the seed is the right one.
    rich = bool(if_possible(starts_are_rich, lab))
    if rich and lab.traits.seeding is not Seeding.SHARED and not lab.traits.seed_list:
        return [(main, offsets, False, True)]
    if lab.traits.seed_list:
        return [(lab.play([Reset(tuple(offsets)), *main.script[1:]]), offsets, rich, True)]
    pairings = [(main, offsets, False, False)] if quiet else []
    if lab.traits.seeding is not Seeding.SHARED:
        return pairings
    if len(main.rows) == 1 or 1 in neighbours.widths(lab):
        pairings.append((runs.main(lab, 1, long), [lab.seed], False, quiet))
    return pairings


def by_appearance(lab: Lab, relation: Relation) -> Divergence | None:
    """What only looks wrong may be the task. The single env settles that, and what is open."""
    lab.basis, lacking = Basis.APPEARANCE, None
    try:
        found = relation(lab)
    except NotExercised as skip:
        found, lacking = None, skip
    if (found or lacking) and lab.rig.source.takes == "num_envs":
        if not lab.rig.settings.against and found:
            hint = " If the task really does that, --against its single env shows so."
            return replace(found, message=found.message + hint)
        if vouches(lab):
            return None
    if lacking:
        raise lacking
    return found


def vouches(lab: Lab) -> bool:
    """Whether the rows equal the single env past an ending. Then a pass rests on that."""
    with suppress(NotExercised):
        if lab.rig.settings.against and runs.endings(lab) and disagreement(lab) is None:
            lab.basis = Basis.SINGLE_ENV
            return True
    return False
