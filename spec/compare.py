"""Compares one row's share of one call with the model, and with the declared spaces."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from vecspec.spec.blame import Channel
from vecspec.spec.model import RowResult
from vecspec.spec.probes.counters import INFO_KEYS, Probe, Quirk, State
from vecspec.spec.probes.layouts import LEAVES, Kind, Layout, paired
from vecspec.spec.traits import Autoreset, Flags, Seeding, Traits
from vecspec.spec.values import difference, show

Comparisons = Iterator[tuple[Channel, str | None]]
"""Each channel that was compared, with what is wrong in it."""
SUM_ROUNDING = 1e-4
"""The rewards of a repeated action may be summed in float32."""


def describe_stamp(stamp: Any, row: int) -> str | None:
    """Where an observation came from, if it is a plain stamp."""
    if not isinstance(stamp, np.ndarray) or stamp.shape != (6,) or stamp.dtype.kind not in "fiu":
        return None
    source, episode, step = origin = stamp[:3].tolist()
    if not all(0 <= number < 10**6 and number == int(number) for number in origin):
        return None
    other = "" if source == row else f"row {source:.0f}'s "
    return f"{other}episode {episode:.0f}, step {step:.0f}"


def compare_calls(expected: list[State], seen: list[State]) -> tuple[Channel, str] | None:
    """Whether the sub-env was stepped and reset as often as it should be, and in that order."""
    wanted, got = ([state.step > 0 for state in path] for path in (expected, seen))
    if wanted == got:
        return None

    def words(path: list[bool]) -> str:
        return " and then ".join("stepped" if stepped else "reset" for stepped in path[:4])

    message = (
        f"the sub-env was {words(got) or 'left alone'}; "
        f"it should have been {words(wanted) or 'left alone'}"
    )
    misstepped = sum(wanted) != sum(got) or (any(wanted) and wanted[0] != got[0])
    return Channel.STEPS if misstepped else Channel.RESTARTS, message


def compare_arguments(traits: Traits, expected: State, seen: State, by_rule: bool) -> Comparisons:
    """What the sub-env was given. `by_rule`: the seed is the subject's to derive."""
    if expected.step:
        if seen.stream != expected.stream:
            yield Channel.RESEED, "the sub-env's generator was replaced in the middle of an episode"
        yield Channel.KEPT_ACTION, f"the sub-env kept {seen.spoiled}" if seen.spoiled else None
        if not traits.changes_actions:
            given = f"the sub-env got the action {seen.action}; it was given {expected.action}"
            yield Channel.ACTION, given if seen.action != expected.action else None
            if seen.action_dtypes and seen.action_dtypes != expected.action_dtypes:
                got = f"the sub-env's action is {seen.action_dtypes}"
                yield Channel.ACTION_DTYPE, f"{got}; it was given as {expected.action_dtypes}"
            else:
                yield Channel.ACTION_DTYPE, None
        return
    got = f"the sub-env was reset with seed {seen.seed}"
    if expected.seed is None:
        # A subject may pick seeds for rows that have no stream yet.
        stray = seen.seed is not None and expected.calls > 1
        lost = expected.calls > 1 and seen.stream != expected.stream
        how = got if stray else "the sub-env was replaced by a new one"
        yield Channel.RESEED, f"{how}, where its stream should continue" if stray or lost else None
    elif not by_rule or traits.seeding is Seeding.OFFSET:
        yield Channel.SEED, f"{got}, not {expected.seed}" if seen.seed != expected.seed else None
    elif traits.seeding is Seeding.DISTINCT:
        yield Channel.SEED, "the sub-env was reset without a seed" if seen.seed is None else None
    told = f"the sub-env got the options {seen.options or None}, not {expected.options or None}"
    channel = Channel.OPTIONS if expected.options else Channel.STALE_OPTIONS
    yield channel, told if seen.options != expected.options else None


def compare_observations(probe: Probe, row: int, expected: Any, seen: Any) -> Comparisons:
    problem = _observation_difference(row, expected, seen)
    yield Channel.OBSERVATION, problem and f"the observation is wrong: {problem}"
    if not problem:
        yield Channel.OBSERVATION_DTYPE, _dtype_difference(probe.observation, expected, seen)


def _observation_difference(row: int, expected: Any, seen: Any) -> str | None:
    problem = difference(expected, seen)
    if problem:
        wanted, got = describe_stamp(expected, row), describe_stamp(seen, row)
        if wanted and got and wanted != got:
            return f"expected {wanted}, saw {got}"
    return problem


def _dtype_difference(layout: Layout, expected: Any, seen: Any) -> str | None:
    pairs = zip(paired(layout, expected), paired(layout, seen), strict=True)
    for (path, name, wanted), (_, _, got) in pairs:
        kind, dtype = LEAVES[name].kind, np.asarray(got).dtype
        if kind is Kind.TEXT or (kind is Kind.DISCRETE and dtype.kind in "biu"):
            continue
        if dtype != wanted.dtype:
            return f"observation{path} has dtype {dtype}, where its space says {wanted.dtype}"
    return None


def compare_step_values(traits: Traits, expected: RowResult, seen: RowResult) -> Comparisons:
    if not traits.changes_rewards:
        rounding = SUM_ROUNDING if traits.action_repeat > 1 else 0.0
        problem = difference(expected.reward, seen.reward, tolerance=rounding)
        yield Channel.REWARD, problem and f"the reward is wrong: {problem}"
    # `done` has a channel of its own only beside the two flags that it is the union of.
    union = seen.terminated is not None and seen.done is not None
    names = [n for n in ("terminated", "truncated", "done") if getattr(seen, n) is not None]
    settled = (n for n in names if getattr(expected, n) is not None)
    problems = {n: difference(getattr(expected, n), getattr(seen, n)) for n in settled}
    wrong = {n: f"{n} is wrong: {problem}" for n, problem in problems.items() if problem}
    if traits.flags is Flags.ONE and seen.done is None:
        wrong = {
            n: f"{text} (an adapter passes a lone flag as `done=`)" for n, text in wrong.items()
        }
    done = wrong.pop("done", None) if union else None
    yield Channel.FLAGS, next(iter(wrong.values()), None) if names else "no flag was returned"
    if wrong:
        return
    if union:
        yield Channel.DONE, done
    if not traits.integer_flags:
        flags = {n: flag for n in names if type(flag := getattr(seen, n)) is not np.bool_}
        dtypes = {name: np.asarray(flag).dtype for name, flag in flags.items()}
        others = (
            f"{name} has dtype {dtype}" for name, dtype in dtypes.items() if dtype.kind != "b"
        )
        yield Channel.FLAG_DTYPE, next(others, None)


def compare_finals(
    traits: Traits, probe: Probe, row: int, expected: RowResult, seen: RowResult, by_value: bool
) -> Comparisons:
    if traits.autoreset is not Autoreset.SAME_STEP or not traits.final_observation:
        return
    if expected.final_observation is None:
        stray = seen.final_observation is not None or INFO_KEYS & set(seen.final_info or ())
        message = "there is a final observation or info, but the row did not end"
        yield Channel.STRAY_FINAL, message if stray else None
    elif seen.final_observation is None:
        yield Channel.FINAL_OBSERVATION, "the row ended, but has no final observation"
    elif by_value:
        final = expected.final_observation, seen.final_observation
        problem = _observation_difference(row, *final)
        if not problem and Quirk.ARRAY_LIKES not in probe.quirks:
            problem = _dtype_difference(probe.observation, *final)
        yield Channel.FINAL_OBSERVATION, problem and f"the final observation is wrong: {problem}"


def compare_infos(expected: RowResult, seen: RowResult, last: dict[str, Any]) -> Comparisons:
    """`last` is an earlier info of the row that may be repeated at this call."""
    if seen.info is None:
        return
    if expected.final_info is not None:
        # Without a place for final infos, the ending step's info stays where infos are.
        final = seen.info if seen.final_info is None else seen.final_info
        yield Channel.FINAL_INFO, _lost(expected.final_info, final, "the final info")
        yield (
            Channel.STALE_INFO,
            _stray(expected.final_info, final, expected.info, "the final info"),
        )
        if seen.final_info is None:
            return
    yield Channel.INFO, _lost(expected.info or {}, seen.info, "info")
    yield Channel.STALE_INFO, _stray(expected.info, seen.info, expected.final_info or last, "info")


def _lost(expected: dict[str, Any], seen: dict[str, Any], path: str) -> str | None:
    for key, value in expected.items():
        at = f"{path}[{key!r}]"
        if key not in seen:
            return f"{at} is absent; expected {show(value)}"
        if isinstance(value, dict) and isinstance(seen[key], dict):
            problem = _lost(value, seen[key], at)
        else:
            problem = difference(value, seen[key])
            problem = problem and f"{at} is wrong: {problem}"
        if problem:
            return problem
    return None


def _stray(expected: Any, seen: dict[str, Any], allowed: Any, path: str) -> str | None:
    for key, value in seen.items():
        if "[" not in path and key not in INFO_KEYS:
            continue  # the subject's own
        at = f"{path}[{key!r}]"
        if isinstance(value, dict):
            if problem := _stray(_group(expected, key), value, _group(allowed, key), at):
                return problem
        elif key not in expected and (key not in allowed or difference(allowed[key], value)):
            return f"{at} is {show(value)}, but the row gave no such key at this call"
    return None


def _group(info: dict[str, Any], key: str) -> dict[str, Any]:
    inner = info.get(key)
    return inner if isinstance(inner, dict) else {}


def reported_statistics(seen: RowResult) -> dict[str, Any] | None:
    for info in (seen.info, seen.final_info):
        told = (info or {}).get("episode")
        if isinstance(told, dict) and "r" in told and "l" in told:
            return told
    return None


def compare_statistics(traits: Traits, finished: State | None, seen: RowResult) -> Comparisons:
    """`finished` is the sub-env's last state of an episode that ended at this call."""
    told = reported_statistics(seen)
    if finished is None:
        if told is not None:
            yield Channel.STATISTICS, f"info['episode'] is {show(told)}, but the row did not end"
    elif told is None:
        yield Channel.STATISTICS, "the row ended, but has no info['episode']"
    else:
        earned = None if traits.changes_rewards else finished.earned
        # They may be recorded inside a repeat of actions, or outside it.
        inside = misreported(told, finished.step, earned)
        length = math.ceil(finished.step / traits.action_repeat)
        yield Channel.STATISTICS, inside and misreported(told, length, earned)


def misreported(told: dict[str, Any], length: int, earned: float | None) -> str | None:
    """What is wrong with an episode's statistics. Without `earned`, only its length is judged."""
    said_length, said_return = (float(np.sum(told[key])) for key in "lr")
    # Libraries sum in float32, and some round the result.
    close = earned is None or math.isclose(said_return, earned, rel_tol=1e-4, abs_tol=0.01)
    if said_length == length and close:
        return None
    real = f"length {length}" + ("" if earned is None else f" and return {earned:g}")
    said = f"length {said_length:g} and return {said_return:g}"
    return f"info['episode'] says {said}; the episode had {real}"


def outside(space: Any, value: Any, path: str = "") -> str | None:
    """Say how a snapshot of a value falls outside a space."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner: dict[Any, Any] = dict(_items(space))
        fits = isinstance(value, dict if isinstance(space, spaces.Dict) else list | tuple)
        if (
            not fits
            or len(value) != len(inner)
            or (isinstance(value, dict) and set(inner) - set(value))
        ):
            return f"{path or 'it'} is {show(value)}, which has not the structure of {space}"
        problems = (outside(part, value[key], f"{path}[{key!r}]") for key, part in inner.items())
        return next(filter(None, problems), None)
    if isinstance(space, spaces.Box):
        value = np.asarray(value)
    if space.contains(value):
        return None
    array = np.asarray(value)
    return f"{path or 'it'} is {show(value)} ({array.dtype}, shape {array.shape}), outside {space}"


def batched_problem(single: Any, batched: Any, width: int) -> str | None:
    """Say how `batched` differs from `width` copies of `single`, in whatever form it takes."""
    if isinstance(batched, spaces.Tuple) and list(batched.spaces) == [single] * width:
        return None
    wrong = f"{batched} is not {width} rows of {single}"
    if isinstance(single, spaces.Dict | spaces.Tuple):
        ours, theirs = dict(_items(single)), dict(_items(batched))
        if ours.keys() != theirs.keys():
            return wrong
        problems = (batched_problem(part, theirs[key], width) for key, part in ours.items())
        return next(filter(None, problems), None)
    one, many = _bounds(single), _bounds(batched)
    if one is None:
        return None  # a space that the kit does not know may be batched in any way
    if many is None or difference([np.stack([bound] * width) for bound in one], list(many)):
        return wrong
    exact = isinstance(single, spaces.Box)
    return wrong if exact and single.dtype != batched.dtype else None


def _items(space: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(space, spaces.Dict):
        yield from space.spaces.items()
    elif isinstance(space, spaces.Tuple):
        yield from enumerate(space.spaces)


def _bounds(space: Any) -> tuple[Any, Any] | None:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.ones(space.shape, int)
    return None
