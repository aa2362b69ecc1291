"""Compares the leaves that a batch of teams returned with those of the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vecspec.spec.probes.teams import STAMP, Leaves, Path
from vecspec.spec.values import difference
from vecspec.spec.verdicts import Divergence


def spelled(path: Path) -> str:
    """A key as it is written in Python."""
    return repr(path[0] if len(path) == 1 else path)


def first_divergence(
    expected: Sequence[Leaves], seen: Sequence[Leaves], name: str
) -> Divergence | None:
    """The first expected leaf that is absent or different. A subject may add leaves of its own."""
    if len(seen) != len(expected):
        return Divergence(f"{name} has {len(seen)} rows in place of {len(expected)}")
    for row, (wanted, got) in enumerate(zip(expected, seen, strict=True)):
        for path, leaf in wanted.items():
            problem = _problem(path, leaf, got[path]) if path in got else "is absent"
            if problem:
                return Divergence(f"in row {row} of {name}, {spelled(path)} {problem}", row)
    return None


def _problem(path: Path, expected: NDArray[Any], seen: NDArray[Any]) -> str | None:
    if expected.shape != seen.shape:
        return f"has the shape {list(seen.shape)} in place of {list(expected.shape)}"
    if expected.dtype != seen.dtype:
        return f"has the dtype {seen.dtype} in place of {expected.dtype}"
    if not (problem := difference(expected, seen)):
        return None
    if path[-1] != "observation":
        return f"is wrong: {problem}"
    *element, _ = np.argwhere(expected != seen)[0].tolist()
    pairs = zip(STAMP, expected[*element].tolist(), seen[*element].tolist(), strict=False)
    wrong = [(column, a, b) for column, a, b in pairs if a != b][:2]
    wanted, got = (", ".join(f"{w[0]} {w[side]:.0f}" for w in wrong) for side in (1, 2))
    at = f" at {element}" if element else ""
    return f"shows {got}{at} in place of {wanted}" if wrong else f"is wrong: {problem}"


def cell(leaves: Leaves) -> str:
    """Where a row stands, by its first stamp, and the groups in which a flag is set."""
    shown = {path[1:]: leaf for path, leaf in leaves.items() if path[0] == "next"} or leaves
    stamps = (leaf for path, leaf in sorted(shown.items()) if path[-1] == "observation")
    stamp = np.ravel(next(stamps, ()))
    place = [f"episode {stamp[2]:.0f}, step {stamp[3]:.0f}"] if stamp.size >= len(STAMP) else []
    done = (".".join(path) for path, leaf in shown.items() if path[-1] == "done" and leaf.any())
    return ", ".join([*place, *done])
