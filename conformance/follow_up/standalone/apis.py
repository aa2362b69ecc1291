"""The APIs that a script can speak: each one's calls, and where its results hold what.

They make the calls of the adapters that name them in `api`, and read what those read.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vecspec.conformance.follow_up.standalone.literals import literal
from vecspec.spec.model import RowResult
from vecspec.spec.program import Call, Reset
from vecspec.spec.subject import PerRow
from vecspec.spec.values import split_rows

_LISTED_MASK = 6


class Place(NamedTuple):
    """Where a row's part of a result is."""

    code: str
    stacked: bool = False
    """The code gives all rows', and the row is the last index."""
    present: tuple[str, ...] = ()
    """Conditions that hold, one after another, if the row has such a part."""


class Gymnasium:
    def returned(self, call: Call) -> tuple[str, ...]:
        if isinstance(call, Reset):
            return "observations", "infos"
        return "observations", "rewards", "terminated", "truncated", "infos"

    def actions(self, stacked: Any) -> Any:
        return tuple(stacked) if isinstance(stacked, PerRow) else stacked

    def reset_arguments(self, call: Reset, width: int) -> dict[str, str]:
        """The source of each."""
        seed = list(call.seed) if isinstance(call.seed, tuple) else call.seed
        arguments = {"seed": literal(seed), "options": literal(call.options)}
        if call.rows is not None:
            mask = f"np.isin(range({width}), {list(call.rows)})"
            if width <= _LISTED_MASK:
                mask = literal(np.isin(range(width), call.rows))
            others = f"{literal(call.options)[1:-1]}, " if call.options else ""
            arguments["options"] = f'{{{others}"reset_mask": {mask}}}'
        return arguments

    def reset(self, arguments: Mapping[str, str], target: str) -> list[str]:
        """`target` begins an assignment of all that the call returns, or is empty."""
        return [f"{target}envs.reset({', '.join(f'{n}={v}' for n, v in arguments.items())})"]

    def flags(self, row: int, right: RowResult) -> dict[str, bool]:
        return {f"terminated[{row}]": right.terminated, f"truncated[{row}]": right.truncated}

    def info(self, row: int, infos: Any) -> Place:
        return Place("infos", stacked=True) if isinstance(infos, dict) else Place(f"infos[{row}]")

    def final_info(self, row: int, infos: Any) -> Place:
        return self._entry("final_info", row, infos)

    def final_observation(self, row: int, infos: Any) -> Place:
        keys = map(str, infos if isinstance(infos, dict) else infos[row])
        names = (key for key in keys if key.startswith(("final_obs", "terminal_obs")))
        return self._entry(next(names, "final_obs"), row, infos)

    def _entry(self, name: str, row: int, infos: Any) -> Place:
        key = literal(name)
        if not isinstance(infos, dict):
            there = f"infos[{row}].get({key}) is not None"
            return Place(f"infos[{row}][{key}]", present=(there,))
        present = [f"{key} in infos"]
        stacked = isinstance(held := infos.get(name), dict | tuple)
        if f"_{name}" in infos:
            present.append(f"bool(infos[{literal('_' + name)}][{row}])")
        if not stacked and getattr(held, "dtype", object) == np.dtype(object):
            present.append(f"infos[{key}][{row}] is not None")
        return Place(f"infos[{key}]" + f"[{row}]" * (not stacked), stacked, tuple(present))


class Sb3(Gymnasium):
    def returned(self, call: Call) -> tuple[str, ...]:
        if isinstance(call, Reset):
            return "observations", "infos"
        return "observations", "rewards", "dones", "infos"

    def actions(self, stacked: Any) -> Any:
        return stacked if isinstance(stacked, np.ndarray) else split_rows(stacked)

    def reset(self, arguments: Mapping[str, str], target: str) -> list[str]:
        setters = {"seed": "seed", "options": "set_options"}
        lines = [f"envs.{setters[name]}({code})" for name, code in arguments.items()]
        if target in ("", "observations, _ = "):
            return [*lines, f"{target.replace(', _', '')}envs.reset()"]
        return [*lines, f"{target}envs.reset(), list(envs.unwrapped.reset_infos)"]

    def flags(self, row: int, right: RowResult) -> dict[str, bool]:
        truncated = f'infos[{row}].get("TimeLimit.truncated", False)'
        return {truncated: right.truncated, f"dones[{row}]": right.done}

    def final_info(self, row: int, infos: Any) -> Place:
        return self.info(row, infos)

    def final_observation(self, row: int, infos: Any) -> Place:
        return self._entry("terminal_observation", row, infos)


APIS: dict[str | None, Gymnasium] = {"gymnasium": Gymnasium(), "sb3": Sb3()}
