"""Keeps drawn actions legal, where a subject shows a mask of the legal ones."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from vecspec.conformance.driving.reading import rows_of
from vecspec.spec.closed.actions import Act

NAMES = ("action_mask", "action_masks", "legal_action_mask", "legal_actions_mask", "avail_actions")


class Referee:
    """What stands in for an illegal action depends on it and the mask alone, so runs repeat."""

    def __init__(self, space: Any) -> None:
        self._space = space
        self._masks: dict[int, Any] = {}

    def watch(self, copied: dict[str, Any], likes: Sequence[Any]) -> None:
        """A row that shows no mask at a call, as one outside a masked reset, keeps its last."""
        if not _names_a_mask([copied.get("infos"), copied.get("observations")]):
            return
        for row, seen in enumerate(rows_of(copied, likes)):
            for shown in (seen.info, seen.observation) if seen else ():
                if (mask := _mask_in(shown, self._space)) is not None:
                    self._masks[row] = mask

    def legal(self, call: Act) -> Act:
        masks = self._masks.items()
        chosen = {row: _legal(self._space, call.rows[row], mask) for row, mask in masks}
        return call.with_actions(chosen) if chosen else call


def _names_a_mask(value: Any) -> bool:
    if isinstance(value, dict):
        return any(name in NAMES or _names_a_mask(part) for name, part in value.items())
    return isinstance(value, list) and any(map(_names_a_mask, value))


def _mask_in(shown: Any, space: Any) -> Any:
    """A mask for the whole action, or a dict with one for each of its entries or agents."""
    if not isinstance(shown, dict):
        return None
    found = next((shown[name] for name in NAMES if name in shown), None)
    if found is None and isinstance(space, spaces.Dict):
        each = {key: _mask_in(shown.get(key), part) for key, part in space.spaces.items()}
        return {key: mask for key, mask in each.items() if mask is not None} or None
    return found


def _legal(space: Any, action: Any, mask: Any) -> Any:
    """A mask of a shape that fits the space in no known way is passed over."""
    if isinstance(space, spaces.Dict) and isinstance(mask, dict):
        return {key: _legal(space[key], part, mask.get(key)) for key, part in action.items()}
    if isinstance(space, spaces.Tuple) and isinstance(mask, tuple) and len(mask) == len(space):
        return tuple(map(_legal, space.spaces, action, mask))
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return action
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    drawn = np.ravel(action - space.start).tolist()
    if isinstance(mask, np.ndarray) and mask.shape == tuple(counts):  # one for all combinations
        joint = _allowed(int(np.ravel_multi_index(drawn, counts)), mask.ravel())
        chosen = np.unravel_index(joint, counts)
    elif parts := _for_each_choice(mask, counts):
        chosen = tuple(map(_allowed, drawn, parts))  # type: ignore[arg-type]
    else:
        return action
    return (np.reshape(chosen, np.shape(action)) + space.start).astype(space.dtype)[()]


def _for_each_choice(mask: Any, counts: list[int]) -> list[Any]:
    if isinstance(mask, np.ndarray) and mask.shape == (sum(counts),):
        return np.split(mask, np.cumsum(counts)[:-1])
    if isinstance(mask, np.ndarray) and mask.size == len(counts) * max(counts):
        mask = tuple(row[:n] for row, n in zip(mask.reshape(len(counts), -1), counts, strict=True))
    fits = isinstance(mask, tuple) and [np.shape(part) for part in mask] == [(n,) for n in counts]
    return list(mask) if fits else []


def _allowed(drawn: int, mask: Any) -> int:
    choices = np.flatnonzero(mask)
    if mask[drawn] or not len(choices):
        return drawn
    return int(choices[zlib.crc32(choices.tobytes(), drawn) % len(choices)])
