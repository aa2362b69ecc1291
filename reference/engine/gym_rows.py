"""The caller's side of a batch of Gymnasium rows, which both faces build on."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from vecspec.reference.engine.batch import Engine
from vecspec.reference.engine.commands import RESET, Command
from vecspec.reference.engine.gym_runner import Autoreset, Description, Extras, Loss, Plan
from vecspec.reference.engine.leaves import ArrayLeaf
from vecspec.reference.engine.memory import INPUTS, OUTPUTS, Field
from vecspec.reference.engine.trees import Objects, RowWriter, Tree, row_reader

FINALS, _RESTARTS = "finals", "restarts"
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
    losses: Sequence[Loss] = ()
    """Empty in a pickle of the first release."""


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
        self.final_observations = replace(
            self.observations, name="final_observation", keeps_ints=True
        )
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
            # Whether the row's last step reported a restart; whether its episode was over before
            # that step; and the reward of an ending, from before the reset in the same step.
            Field("failed", (count,), np.dtype(bool), _RESTARTS),
            Field("between_episodes", (count,), np.dtype(bool), _RESTARTS),
            Field("final_reward", (count,), np.dtype(np.float64), _RESTARTS),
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
        self._every_row, self._has_objects = range(count), self.observations.has_objects
        self._losses = _Losses(self) if engine.restarts else None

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
        wait: bool = True,
    ) -> list[Extras]:
        """Reset the chosen rows, by default all. See `row_seeds` for `seed`."""
        engine, count = self.engine, self.engine.num_rows
        chosen = [True] * count if chosen is None else chosen
        seeds, rows = row_seeds(seed, count), list(compress(range(count), chosen))
        if engine.restarts:
            engine.note_seeds([it if own else None for it, own in zip(seeds, chosen, strict=True)])
        per_row = (row_options or [options] * count, seeds, chosen)
        results = engine.reset(
            "reset", packed, per_row=per_row, every_row=all(chosen), chosen=rows, wait=wait
        )
        if self._losses:
            self._losses.note_reset(rows)
        return self._after_reset(results) if wait else results

    def step(
        self,
        autoreset: Autoreset,
        action_objects: Objects | None = None,
        packed: bool = True,
        wait: bool = True,
    ) -> list[Extras]:
        """Step with the actions in the buffers and in `action_objects`."""
        if self._losses:
            self._losses.before_step(self._every_row, autoreset)
        if action_objects:
            per_row = (_by_row(action_objects, self._every_row),)
            results = self.engine.step("step", int(autoreset), packed, per_row=per_row, wait=wait)
        else:
            results = self.engine.step_all(_STEPS[autoreset, packed], wait)
        if wait and (self._losses or self._has_objects):
            self._after_step(results, self._every_row)
        return results

    def wait(self, kind: str, timeout: float | None = None) -> list[Extras]:
        """Finish a `reset` or a `step` that did not wait."""
        results = self.engine.wait(kind, timeout)
        if kind == RESET:
            return self._after_reset(results)
        self._after_step(results, self._every_row)
        return results

    def send(
        self, rows: list[int], autoreset: Autoreset, action_objects: Objects | None = None
    ) -> None:
        """Begin to step `rows`, which come from `Engine.idle_rows`."""
        if self._losses:
            self._losses.before_step(rows, autoreset)
        if action_objects:
            per_row = (_by_row(action_objects, rows),)
            self.engine.send(rows, "step", int(autoreset), True, per_row=per_row)
        else:
            self.engine.send(rows, _STEPS[autoreset, True])

    def recv(
        self, batch_size: int | None = None, timeout: float | None = None, env_id: Any = None
    ) -> dict[int, Extras]:
        """As `Engine.recv`."""
        results = self.engine.recv(batch_size, timeout, env_id)
        self._after_step(results.values(), results)
        return results

    def export(self) -> Exported:
        """The envs themselves, and all that a batch of them needs in order to go on."""
        self.engine.check_at_rest("copy the env")
        envs, pending, losses = zip(*self.gather("export"), strict=True)
        rows = range(len(envs) if self.engine.ready else 0)
        read = (row_reader(self.observations, self.buffers, row, self.objects) for row in rows)
        return Exported(envs, pending, [observe() for observe in read], losses)

    def resume(self, exported: Exported) -> None:
        if exported.observations:
            losses = exported.losses or [None] * self.engine.num_rows
            per_row = (exported.observations, exported.pending, losses)
            self._keep(self.engine.reset("resume", per_row=per_row, every_row=True))

    def _after_reset(self, results: list[Extras]) -> list[Extras]:
        # A reset shows where every row is, also one whose step has yet to be received.
        unread = self.engine.unread
        self._after_step(unread.values(), unread)
        self._keep(results)
        return results

    def _after_step(self, results: Iterable[Extras], rows: Iterable[int]) -> None:
        self._keep(results)
        if self._losses:
            self._losses.after_step(rows)

    def _keep(self, results: Iterable[Extras]) -> None:
        for extras in results:
            if extras and extras[2]:
                self.objects.update(extras[2])


class _Losses:
    """Keeps each row's last good observation, and makes it the final one if the row is rebuilt."""

    def __init__(self, rows: GymRows) -> None:
        buffers, objects, every_row = rows.buffers, rows.objects, range(rows.engine.num_rows)
        self._read = [row_reader(rows.observations, buffers, row, objects) for row in every_row]
        self._write, self._write_final = (
            [RowWriter(tree, buffers, row, objects, "observation").build() for row in every_row]
            for tree in (rows.observations, rows.final_observations)
        )
        self._failed, self._between = buffers["failed"], buffers["between_episodes"]
        self._final_rewards = buffers["final_reward"]
        self._terminated, self._truncated = buffers["terminated"], buffers["truncated"]
        self._last: dict[int, tuple[Any, bool]] = {}

    def note_reset(self, rows: list[int]) -> None:
        self._between[rows] = False

    def before_step(self, rows: Iterable[int], autoreset: Autoreset) -> None:
        for row in rows:
            self._failed[row], self._final_rewards[row] = False, math.nan
            self._last[row] = self._read[row](), autoreset is Autoreset.SAME_STEP

    def after_step(self, rows: Iterable[int]) -> None:
        for row in rows:
            if row not in self._last:
                continue
            last, same_step = self._last.pop(row)
            if self._failed[row] and self._truncated[row] and math.isnan(self._final_rewards[row]):
                (self._write_final if same_step else self._write)[row](last)
            self._between[row] = not same_step and (self._terminated[row] or self._truncated[row])


def _by_row(objects: Objects | None, rows: Iterable[int]) -> list[Objects]:
    by_row: dict[int, Objects] = {row: {} for row in rows}
    for key, value in (objects or {}).items():
        by_row[key[1]][key] = value
    return list(by_row.values())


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
