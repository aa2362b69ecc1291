"""Turns a snapshot of a closed subject's output into a frame."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vecspec.conformance.driving.reading import rows_of
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.recording import LARGE, Frame, Seen, condense
from vecspec.spec.program import Reset
from vecspec.spec.values import leaves

_INFOS = ("infos", "final_infos", "has_final_info")


def frame_of(
    call: Reset | Act, copied: dict[str, Any], likes: list[Any], last: Frame | None
) -> Frame:
    """Small arrays are kept as they are. Anything else is read now, and condensed."""
    results = {name: value for name, value in copied.items() if name not in (*_INFOS, "raw")}
    told = {name: copied[name] for name in (*_INFOS, "rows") if name in copied}
    infos = partial(_infos, told, likes)
    if not _is_small(told, len(likes)):
        infos = partial(tuple, infos())
    names = ("terminated" if "terminated" in results else "done", "truncated")
    flags = [results[name] for name in names if name in results]
    plain = all(isinstance(flag, np.ndarray) and flag.shape == (len(likes),) for flag in flags)
    if "rows" in results or not (plain and _is_small(results, len(likes))):
        rows = _rows(results, likes, last)
        ended = tuple(row for row, seen in enumerate(rows) if seen.ended)
        return Frame(call, ended, partial(tuple, rows), infos)
    ended = tuple(np.flatnonzero(np.any(flags, axis=0)).tolist())
    parts = (b"" if leaf is None else np.asarray(leaf).tobytes() for leaf in leaves(results))
    digest = hashlib.sha256(b"|".join(parts)).digest()
    return Frame(call, ended, partial(_rows, results, likes), infos, digest)


def tended(stepped: Frame, reset: Frame) -> Frame:
    """A step and the kit's reset after it, told as one step with same-step autoreset."""
    rows = tuple(
        old._replace(observation=new.observation, point=new.point, final=old.observation)
        if old.ended
        else old
        for old, new in zip(stepped.rows, reset.rows, strict=True)
    )
    return replace(stepped, read_rows=partial(tuple, rows), digest=None)


def _is_small(values: dict[str, Any], width: int) -> bool:
    parts = [leaf for leaf in leaves(values) if leaf is not None]
    numbers = all(isinstance(leaf, np.ndarray | np.generic | int | float) for leaf in parts)
    return numbers and sum(map(np.size, parts)) <= LARGE * width


def _rows(copied: dict[str, Any], likes: list[Any], last: Frame | None = None) -> tuple[Seen, ...]:
    before = last.rows if last and "rows" in copied else ()
    return tuple(
        Seen.of(result) if result else Seen(*before[row][:2])
        for row, result in enumerate(rows_of(copied, likes))
    )


def _infos(copied: dict[str, Any], likes: list[Any]) -> tuple[tuple[Any, Any], ...]:
    pairs = ((one.info, one.final_info) if one else ({}, {}) for one in rows_of(copied, likes))
    return tuple((condense(info or {}), condense(final or {})) for info, final in pairs)
