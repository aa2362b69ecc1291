"""A closed subject's row of several agents, each with flags of its own, as one row."""

from __future__ import annotations

from typing import Any

import numpy as np


def with_row_flags(copied: dict[str, Any], like: Any) -> dict[str, Any]:
    """A row ends when no agent is left. What a library fills in for the others is not judged.

    `like` is an observation in the declared space. NaN in a flag stands for an agent that is away.
    """
    terminated, truncated = copied.get("terminated"), copied.get("truncated")
    if not (isinstance(terminated, dict) and isinstance(truncated, dict)):
        return copied
    flags = [*terminated.values(), *truncated.values()]
    shapes = {flag.shape if isinstance(flag, np.ndarray) else () for flag in flags}
    if terminated.keys() != truncated.keys() or [len(shape) for shape in shapes] != [1]:
        return copied
    away = {agent: np.isnan(flag) for agent, flag in terminated.items()}
    cut = {agent: (truncated[agent] != 0) & ~away[agent] for agent in away}
    out = {agent: (terminated[agent] != 0) | cut[agent] for agent in away}
    ended = np.all(list(out.values()), axis=0)
    told = {
        "terminated": np.all([flag != 0 for flag in terminated.values()], axis=0),
        "truncated": ended & np.any(list(cut.values()), axis=0),
    }
    # At an ending, the entry of an agent that was away may be its first of the next game.
    blank = {agent: rows & ~ended for agent, rows in out.items()}
    fills = {"observations": (blank, like), "final_observations": (away, like)}
    for name, (rows, fillers) in {**fills, "rewards": (away, dict.fromkeys(away, 0))}.items():
        if isinstance(value := copied.get(name), dict) and isinstance(fillers, dict):
            agents = value.keys() & rows.keys() & fillers.keys()
            told[name] = value | {
                a: _filled(value[a], rows[a], away[a], fillers[a]) for a in agents
            }
    return copied | told


def _filled(batch: Any, rows: Any, away: Any, filler: Any) -> Any:
    """`batch` with `filler` in these rows, and in place of NaN in the rows that are `away`."""
    if isinstance(batch, dict) and isinstance(filler, dict):
        return {key: _filled(part, rows, away, filler.get(key)) for key, part in batch.items()}
    if not isinstance(batch, np.ndarray) or batch.shape != (len(rows), *np.shape(filler)):
        return batch
    rows, away = (mask.reshape(-1, *[1] * np.ndim(filler)) for mask in (rows, away))
    return np.where(rows | (away & np.isnan(batch)), filler, batch).astype(batch.dtype)
