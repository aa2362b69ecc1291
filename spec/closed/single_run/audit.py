"""Looks at the objects that a closed subject is given and returns, which no recording keeps."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from vecspec.spec.closed import limits
from vecspec.spec.closed.recording import Aspect
from vecspec.spec.compare import outside
from vecspec.spec.model import RowResult
from vecspec.spec.subject import DeclaredSpaces
from vecspec.spec.values import Missing, difference, leaves, show, snapshot

Audit = Iterator[tuple[Aspect, int | None, str | None]]
"""Each aspect that was looked at, in which row, and what is wrong with it."""

_RESULTS = ("observations", "rewards", "terminated", "truncated", "done", "final_observations")
_KEPT_LONG = 24


def tensors_in(value: Any) -> list[Any]:
    return [leaf for leaf in leaves(value) if hasattr(leaf, "detach")]


def audit_rows(spaces: DeclaredSpaces, results: list[RowResult | None], vectors: bool) -> Audit:
    """`vectors`: a reward may be more than one number."""
    for row, seen in enumerate(results):
        if seen is None:
            continue
        shown = {"observation": seen.observation, "final observation": seen.final_observation}
        for name, value in shown.items():
            if isinstance(value, Missing):
                yield Aspect.SPACE, row, f"for the {name}, there are {value}"
            elif value is not None and spaces.single_observation is not None:
                problem = outside(spaces.single_observation, value)
                yield Aspect.SPACE, row, problem and f"the {name} is not in its space: {problem}"
        if seen.reward is not None:
            right = _is_reward(seen.reward, spaces.reward, vectors)
            wanted = "finite, and one number or a vector" if vectors else "one finite number"
            wrong = None if right else f"the reward is {show(seen.reward)}, not {wanted}"
            yield Aspect.REWARD, row, wrong
            yield from _audit_flags(row, seen)


def _is_reward(reward: Any, space: Any, vectors: bool) -> bool:
    """A column is no vector unless it is declared: added to the values, it makes a matrix."""
    if isinstance(reward, dict):  # one for each agent
        each = getattr(space, "spaces", {})
        return all(_is_reward(part, each.get(key), vectors) for key, part in reward.items())
    if not isinstance(reward, np.ndarray | np.generic | int | float):
        return False
    array = np.asarray(reward)
    shown = array.size > 1 if space is None else array.shape == space.shape
    fits = array.ndim == 0 or (vectors and shown)
    return fits and array.dtype.kind in "biuf" and bool(np.isfinite(array).all())


def _is_scalar(value: Any) -> bool:
    return np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf"


def _audit_flags(row: int, seen: RowResult) -> Audit:
    flags = {name: getattr(seen, name) for name in ("terminated", "truncated", "done")}
    given = {name: flag for name, flag in flags.items() if flag is not None}
    for name, flag in given.items():
        if not _is_scalar(flag) or flag not in (0, 1):
            yield Aspect.FLAG_SHAPE, row, f"{name} is {show(flag)}, not one flag"
            return
        dtype = np.asarray(flag).dtype
        yield Aspect.FLAG_SHAPE, row, None
        yield Aspect.FLAG_DTYPE, row, None if dtype.kind == "b" else f"{name} has dtype {dtype}"
    if seen.agents_done is not None and any(given.values()):
        live = not all(np.all(part) for part in leaves(seen.agents_done))
        message = f"the row has ended, and its agents' done flags are {show(seen.agents_done)}"
        yield Aspect.AGENTS, row, message if live else None
    if len(given) == len(flags):
        union = bool(seen.done) == bool(seen.terminated or seen.truncated)
        yield Aspect.DONE, row, None if union else f"the flags are {show(given)}"


def stray_time_outs(copied: dict[str, Any]) -> list[int] | None:
    """The rows that have a time-out and are not done, if those are the subject's two flags."""
    done, late = np.asarray(copied.get("done")), np.asarray(copied.get("truncated"))
    if "terminated" in copied or done.ndim != 1 or late.shape != done.shape:
        return None
    return np.flatnonzero(np.logical_and(late, done == 0)).tolist()


def audit_time_outs(stray: list[int]) -> Audit:
    yield Aspect.TIME_OUT, None, None
    yield from ((Aspect.TIME_OUT, row, "the time-out is set, and done is not") for row in stray)


def audit_devices(values: dict[str, Any], device: str | None) -> Audit:
    """`device` is the kind that the subject was asked for, if it was asked."""
    home = next((leaf.device for leaf in tensors_in(values.get("observations"))), None)
    if home is None:
        return
    for name in _RESULTS:
        for leaf in tensors_in(values.get(name)):
            right = leaf.device == home and device in (None, leaf.device.type)
            wanted = home if device in (None, leaf.device.type) else device
            message = f"a leaf of the {name.replace('_', ' ')} is on {leaf.device}, not {wanted}"
            yield Aspect.DEVICE, None, None if right else message
        if home.type != "cpu" and name != "final_observations":
            plain = any(isinstance(leaf, np.ndarray) for leaf in leaves(values.get(name)))
            yield Aspect.DEVICE, None, f"the {name} are not on {home}" if plain else None


def audit_transfers(values: dict[str, Any], copied: dict[str, Any]) -> Audit:
    """What was read at once must be what is there when all of the device's work is done."""
    on_gpu = any(leaf.is_cuda for leaf in tensors_in(list(values.values())))
    if on_gpu:
        sys.modules["torch"].cuda.synchronize()
    time.sleep(limits.THREAD_SECONDS)
    problem = difference(copied, snapshot(values))
    if problem or on_gpu:
        message = f"the results were still being written when the call returned: {problem}"
        yield Aspect.TRANSFER, None, problem and message


class Keeper:
    """Holds on to returned values, as a rollout buffer does."""

    def __init__(self) -> None:
        self._held: list[tuple[int, dict[str, Any], dict[str, Any]]] = []
        self._long = True

    def hold(self, tick: int, values: dict[str, Any], copied: dict[str, Any], rare: bool) -> None:
        """Keep the first calls and those with an ending for long, and others for one call."""
        if self._held and not self._long:
            self._held.pop()
        self._long = len(self._held) < _KEPT_LONG * (1 + rare)
        self._held.append((tick, values, copied))

    def audit(self, everything: bool) -> Audit:
        for tick, values, copied in self._held if everything else self._held[-1:]:
            for name, value in values.items():
                problem = difference(copied[name], snapshot(value))
                what = "values" if name == "raw" else name.replace("_", " ")
                message = f"the {what} that call {tick + 1} returned have changed: {problem}"
                yield Aspect.KEPT, None, problem and message
