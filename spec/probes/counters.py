"""A probe as pure functions: how its state moves, and what it returns in each state."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from vecspec.spec.probes.layouts import LEAVES, Kind, Layout, fill, paired
from vecspec.spec.values import map_arrays, show

ENDLESS = 10**6


class Ending(StrEnum):
    TERMINATED = "terminated"
    TRUNCATED = "truncated"
    BOTH = "both"


class Quirk(StrEnum):
    """A habit of real sub-envs that a fault may hide behind."""

    REUSES_ARRAYS = "reuses-arrays"
    REUSES_INFO = "reuses-info"
    ARRAY_LIKES = "array-likes"
    REVERSED_KEYS = "reversed-keys"
    STRIDED = "strided"
    MIXED_SCALARS = "mixed-scalars"
    MIXED_INFOS = "mixed-infos"
    SPARSE_INFOS = "sparse-infos"
    SPARSE_REWARDS = "sparse-rewards"
    EXTREME_REWARDS = "extreme-rewards"
    NON_FINITE_REWARDS = "non-finite-rewards"
    WILD_ACTIONS = "wild-actions"
    STRAGGLES = "straggles"
    LAGS = "lags"
    KEEPS_ACTIONS = "keeps-actions"
    CONSUMES_OPTIONS = "consumes-options"
    REUSES_INFO_VALUES = "reuses-info-values"
    UNDERSCORE_INFOS = "underscore-infos"
    RAGGED_INFOS = "ragged-infos"
    DECLARES_LIMIT = "declares-limit"


@dataclass(frozen=True)
class Probe:
    """One row. Its episodes cycle through `lengths` and `endings`."""

    lengths: tuple[int, ...] = (ENDLESS,)
    endings: tuple[Ending, ...] = (Ending.TERMINATED,)
    observation: Layout = "stamp"
    action: Layout = "control"
    quirks: tuple[Quirk, ...] = ()
    reward_size: int | None = None
    """The entries of its reward, if that is a vector."""


class State(NamedTuple):
    """All that a probe knows after a call. A seeded reset forgets everything before it."""

    row: int
    stream: int = 0
    """The last seed, or entropy if there was none."""
    calls: int = 0
    episode: int = -1
    step: int = 0
    seed: int | None = None
    """The seed of this call, if it was a seeded reset."""
    options: str = ""
    action: str = ""
    action_dtypes: str = ""
    earned: float = 0.0
    spoiled: str = ""
    """What it found at this step in an earlier action that it kept, if that has changed."""


INFO_KEYS = frozenset(
    {"origin", "start", "tick", "lives", "event", "progress", "position", "target", "route", "note"}
)
_REWARD_FACTORS = {
    Quirk.SPARSE_REWARDS: (0.0, 1.0, 0.0, 0.0, 1.0),
    Quirk.EXTREME_REWARDS: (2.0**100, 1.0, 2.0**-100, 2.0**10, 2.0**-20),
    Quirk.NON_FINITE_REWARDS: (math.inf, 1.0, math.nan, -math.inf, 1.0),
}


def after_reset(state: State, seed: int | None, options: Mapping[str, Any] | None) -> State:
    if seed is not None:
        state = State(state.row, stream=int(seed))
    # Some libraries carry the mask in the options, and passing it on harms nothing.
    given = {key: value for key, value in sorted((options or {}).items()) if key != "reset_mask"}
    return State(
        state.row,
        state.stream,
        state.calls + 1,
        state.episode + 1,
        seed=None if seed is None else int(seed),
        options=show(given, 1000) if given else "",
    )


def after_step(probe: Probe, state: State, action: Any) -> State:
    values, dtypes = describe_action(probe.action, action)
    row, stream, calls, episode, step, _, options, *_ = state
    moved = State(row, stream, calls + 1, episode, step + 1, None, options, values, dtypes)
    paid = reward(probe, moved)
    return State(*moved[:-2], state.earned + (float(paid.sum()) if probe.reward_size else paid))


def describe_action(layout: Layout, action: Any) -> tuple[str, str]:
    """Its values, and the dtypes of its Box leaves."""
    values, dtypes = [], []
    try:
        for path, name, leaf in paired(layout, action):
            array = np.asarray(leaf)
            if LEAVES[name].kind is Kind.BOX:
                dtypes.append(f"{path} {array.dtype.type.__name__}".strip())
            exact = array.astype(np.int8) if array.dtype.kind == "b" else array
            values.append(f"{path} {exact.tolist()!r}".strip())
    except (LookupError, TypeError, ValueError):
        return f"{show(action)}, which does not fit the action space", ""
    return ", ".join(values), ", ".join(dtypes)


def flags(probe: Probe, state: State) -> tuple[bool, bool]:
    """`terminated` and `truncated`."""
    if state.step < probe.lengths[state.episode % len(probe.lengths)]:
        return False, False
    ending = probe.endings[state.episode % len(probe.endings)]
    return ending is not Ending.TRUNCATED, ending is not Ending.TERMINATED


def ended(probe: Probe, state: State) -> bool:
    return any(flags(probe, state))


def _key(state: State) -> int:
    return zlib.crc32(f"{state[:5]}{state.options}{state.action}".encode())


def _digest(text: str) -> float:
    return zlib.crc32(text.encode()) % 2**22 / 128  # exact in float32


def observe(probe: Probe, state: State) -> Any:
    """The stamp holds row, episode, step, a random draw, and digests of the action and options."""
    draw = _digest(f"{state.stream} {state.calls}") - 2**14
    given = _digest(state.action), _digest(state.options)
    stamp = np.array([state.row, state.episode, state.step, draw, *given], np.float32)
    return stamp if probe.observation == "stamp" else fill(probe.observation, _key(state), stamp)


def reward(probe: Probe, state: State) -> Any:
    """Exact in float32. Without a quirk it is never 0, and beyond the usual clipping ranges."""
    value = _one_reward(probe, state)
    if probe.reward_size is None:
        return value
    return np.array([value * (-2) ** (n % 8) for n in range(probe.reward_size)], np.float32)


def _one_reward(probe: Probe, state: State) -> float:
    key = _key(state)
    value = (2 + key % 2**18 / 4096) * (-1 if (state.step + state.row) % 3 == 0 else 1)
    for quirk in probe.quirks:
        if factors := _REWARD_FACTORS.get(quirk):
            return value * factors[(state.row + state.episode + state.step) % len(factors)] + 0.0
    return int(value) if Quirk.MIXED_SCALARS in probe.quirks and state.row % 3 == 0 else value


def info(probe: Probe, state: State) -> dict[str, Any]:
    row, episode, step = state.row, state.episode, state.step
    origin = row * 1024 + episode % 32 * 32 + step % 32 + 0.5
    told: dict[str, Any] = {"origin": origin, **({"tick": step} if step else {"start": episode})}
    if Quirk.SPARSE_INFOS in probe.quirks:
        turn = row + episode + step
        if turn % 4 == 3:
            return {}
        if turn % 2 == 0:
            told["lives"] = (0, 3, 2**53 + 1)[turn // 2 % 3]
        else:
            told |= {"target": None, "route": [row, step], "note": "n" * ((row + step) % 7)}
        if turn % 3 != 1:
            where = np.array([row, step + 0.1])
            told["event"] = {"name": "e" * (1 + row % 5) + str(step), "where": where}
            if step % 2:
                told["event"]["detail"] = {"hit": row % 2 == 1, "force": origin / 7}
    if Quirk.MIXED_INFOS in probe.quirks:
        told["progress"] = (step, step + 0.75, step % 2 == 0, np.float32(step + 0.5))[row % 4]
        told["position"] = np.array([step, row]) + (0.25 if row % 2 else 0)
    if Quirk.REUSES_INFO_VALUES in probe.quirks:
        told["position"] = np.array([origin, step])
        told["route"] = [origin - back for back in range(step % 4 + 1)]
        told["event"] = {"where": np.array([row, origin]), "route": list(told["route"])}
    if Quirk.UNDERSCORE_INFOS in probe.quirks:
        told["_heat"] = origin / 2
        if (row + step) % 2:
            told |= {"_hit": row % 4 < 2, "event": {"_force": origin, "name": "e"}}
    if Quirk.RAGGED_INFOS in probe.quirks:
        # The first sizes broadcast into one another, so that a refusal comes only after them.
        size = (3, 1, 1, 1, 3, 2, 0, 5)[(row + 2 * episode + step) % 8]
        told |= {"position": origin + np.arange(size), "route": [origin] * size}
    return told


def action_for(probe: Probe, row: int, tick: int) -> Any:
    """The action that a program gives `row` at call number `tick`."""
    action = fill(probe.action, (tick * 4099 + row) * 64)
    return map_arrays(action, _beyond_bounds) if Quirk.WILD_ACTIONS in probe.quirks else action


def _beyond_bounds(leaf: Any) -> Any:
    return np.asarray(leaf + np.sign(leaf) * 16) if leaf.dtype == np.float32 else leaf
