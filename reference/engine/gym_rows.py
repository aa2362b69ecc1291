"""The caller's side of a batch of Gymnasium rows, which both faces build on."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from vecspec.reference.engine.batch import Command, Engine
from vecspec.reference.engine.gym_runner import Autoreset, Description, Extras, Plan
from vecspec.reference.engine.leaves import ArrayLeaf
from vecspec.reference.engine.memory import INPUTS, OUTPUTS, Field
from vecspec.reference.engine.trees import Objects, Tree, row_reader

FINALS = "finals"
_STEPS = {
    (mode, packed): Command.of("step", int(mode), packed)
    for mode in Autoreset
    for packed in (True, False)
}


class Exported(NamedTuple):
    envs: Sequence[Any]
    pending: Sequence[bool]
    observations: Sequence[Any]
    """The last of each row. Empty if the batch needs a reset."""


class GymRows:
    """Lays out the buffers for an engine whose runners are `GymRunner`s, and drives them.

    `numeric_infos` are info entries to store in the buffers, as zero where a row lacks them.
    Without `keep_infos`, no other info is collected.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        numeric_infos: Iterable[ArrayLeaf] = (),
        keep_infos: bool = True,
    ) -> None:
        self.engine = engine
        self.descriptions: list[Description] = self.gather("describe")
        self.observations = Tree.of("observation", [row.structure[0] for row in self.descriptions])
        self.final_observations = replace(self.observations, name="final_observation")
        self.actions = Tree.of("action", [row.structure[1] for row in self.descriptions])
        # The latest value of every object leaf of the observations.
        self.objects: Objects = {}
        infos, count = tuple(numeric_infos), engine.num_rows
        fields = [
            *self.actions.fields(INPUTS),
            Field("reward", (count,), np.dtype(np.float64)),
            Field("terminated", (count,), np.dtype(bool)),
            Field("truncated", (count,), np.dtype(bool)),
            *self.observations.fields(OUTPUTS),
            *self.final_observations.fields(FINALS),
            *(
                field
                for name, region in (("info", OUTPUTS), ("final_info", FINALS))
                for leaf in infos
                for field in (
                    Field((name, leaf.path), (count, *leaf.shape), leaf.dtype, region),
                    Field((name, leaf.path, "present"), (count,), np.dtype(bool), region),
                )
            ),
        ]
        plan = Plan(self.observations, self.final_observations, self.actions, infos, keep_infos)
        self.buffers = engine.allocate(fields, plan)

    def gather(self, name: str, *args: Any, per_row: Sequence[Sequence[Any]] = ()) -> list[Any]:
        """Run a command that returns a list with an item for each row, and join the lists."""
        return list(chain.from_iterable(self.engine.run(name, *args, per_row=per_row)))

    def reset(
        self,
        seed: Any = None,
        chosen: Sequence[bool] | None = None,
        options: dict[str, Any] | None = None,
        *,
        row_options: Sequence[dict[str, Any] | None] = (),
        packed: bool = True,
    ) -> list[Extras]:
        """Reset the chosen rows, by default all. See `row_seeds` for `seed`."""
        count = self.engine.num_rows
        chosen = [True] * count if chosen is None else chosen
        per_row = (row_options or [options] * count, row_seeds(seed, count), chosen)
        return self._keep(
            self.engine.reset("reset", packed, per_row=per_row, every_row=all(chosen))
        )

    def step(
        self, autoreset: Autoreset, action_objects: Objects | None = None, *, packed: bool = True
    ) -> list[Extras]:
        """Step with the actions in the buffers, and those in `action_objects`."""
        if not action_objects:
            return self._keep(self.engine.step(_STEPS[autoreset, packed]))
        by_row: list[Objects] = [{} for _ in range(self.engine.num_rows)]
        for key, value in action_objects.items():
            by_row[key[1]][key] = value
        return self._keep(self.engine.step("step", int(autoreset), packed, per_row=(by_row,)))

    def export(self) -> Exported:
        """The envs themselves, and all that a batch of them needs in order to go on."""
        envs, pending = zip(*self.gather("export"), strict=True)
        rows = range(len(envs) if self.engine.ready else 0)
        read = (row_reader(self.observations, self.buffers, row, self.objects) for row in rows)
        return Exported(envs, pending, [observe() for observe in read])

    def resume(self, exported: Exported) -> None:
        if exported.observations:
            per_row = (exported.observations, exported.pending)
            self._keep(self.engine.reset("resume", per_row=per_row, every_row=True))

    def _keep(self, results: list[Extras]) -> list[Extras]:
        for extras in results:
            if extras and extras[2]:
                self.objects.update(extras[2])
        return results


def row_seeds(seed: Any, num_rows: int, stride: int = 1) -> list[int | None]:
    """Give each row its seed: none, `seed + row * stride` for a number, or its own from a list."""
    if seed is None:
        return [None] * num_rows
    if not isinstance(seed, Iterable) or getattr(seed, "ndim", None) == 0:
        first = _checked_seed(seed)
        return list(range(first, first + num_rows * stride, stride))
    seeds = [None if item is None else _checked_seed(item) for item in seed]
    if len(seeds) != num_rows:
        raise ValueError(f"got {len(seeds)} seeds for {num_rows} rows; give one for each row")
    return seeds


def _checked_seed(seed: Any) -> int:
    try:
        number = operator.index(seed)
    except TypeError:
        raise TypeError(f"a seed must be a whole number or None, not {seed!r}") from None
    if number < 0:
        raise ValueError(f"a seed must be 0 or more, not {number}")
    return number
