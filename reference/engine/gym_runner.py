"""The runner for rows that are Gymnasium envs."""

from __future__ import annotations

import enum
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space

from vecspec.reference.engine import compiled
from vecspec.reference.engine.infos import Packed, pack, snapshot
from vecspec.reference.engine.leaves import (
    PLAIN_REWARDS,
    ArrayLeaf,
    Node,
    as_numbers,
    conform,
    parse,
)
from vecspec.reference.engine.runner import Runner
from vecspec.reference.engine.trees import Objects, RowWriter, Tree, slice_reader

# The infos, the final infos and the object leaves of one slice. None stands for three empties.
# Infos that were asked for unpacked are `{row: info}`.
Extras = tuple[Packed, Packed, Objects] | None
# Of a rebuilt row whose new episode has not begun: whether its failure is still to be reported,
# and what its reset returned.
Loss = tuple[bool, tuple[Any, Any]] | None
# The observation, reward and info that a step is to return for a row.
Outcome = tuple[Any, Any, Any]
_FAILED_INFO = {"row_failed": True}


class Autoreset(enum.IntEnum):
    """What a step does about a row whose episode ends."""

    DISABLED = 0
    SAME_STEP = 1
    NEXT_STEP = 2


_SAME_STEP, _NEXT_STEP = int(Autoreset.SAME_STEP), int(Autoreset.NEXT_STEP)


@dataclass(frozen=True)
class Description:
    """What the caller needs to know of a row."""

    observation_space: Space[Any]
    action_space: Space[Any]
    metadata: dict[str, Any]
    render_mode: str | None
    structure: tuple[Node, Node]


@dataclass(frozen=True)
class Plan:
    """Where a runner finds its actions and puts its results."""

    observations: Tree
    final_observations: Tree
    actions: Tree
    numeric_infos: tuple[ArrayLeaf, ...]
    keep_infos: bool


class GymRunner(Runner):
    """Steps Gymnasium envs into the buffers."""

    def describe(self) -> list[Description]:
        """Describe each row."""
        described: list[Description] = []
        for _, env in self.each():
            spaces = (getattr(env, "observation_space", None), getattr(env, "action_space", None))
            if not (isinstance(spaces[0], Space) and isinstance(spaces[1], Space)):
                raise TypeError(
                    f"the constructor returned {env!r:.80}, which is not a Gymnasium env with an "
                    "observation_space and an action_space"
                )
            described.append(
                Description(
                    spaces[0],
                    spaces[1],
                    getattr(env, "metadata", {}),
                    getattr(env, "render_mode", None),
                    (parse(spaces[0]), parse(spaces[1])),
                )
            )
        return described

    def attach(self, plan: Plan) -> None:
        buffers, rows = self.buffers, self.rows
        self._objects: Objects = {}
        self._action_objects: Objects = {}
        self._pending: set[int] = set()
        # The rows whose flags may be set in the buffers. Clearing them is dear for a cheap step.
        self._flagged = set(rows)
        # What the reset of a rebuilt row returned, until a step delivers it.
        self._first: dict[int, tuple[Any, Any]] = {}
        self._plan, self._keep_infos = plan, plan.keep_infos
        self._loop = compiled.loop.step_rows if plan.actions.compiled else GymRunner._step_rows
        self._pack = partial(compiled.loop.pack, pack) if plan.actions.compiled else pack
        self._final_rewards: Any = buffers["final_reward"].data
        self._view_rows()
        self._write, self._write_final = (
            [RowWriter(tree, buffers, row, self._objects, "observation").build() for row in rows]
            for tree in (plan.observations, plan.final_observations)
        )
        self._numeric_infos = {
            name: [
                (leaf, buffers[name, leaf.path], buffers[name, leaf.path, "present"])
                for leaf in plan.numeric_infos
            ]
            for name in ("info", "final_info")
        }
        self._has_numeric_infos = bool(plan.numeric_infos)

    def _view_rows(self) -> None:
        buffers, rows = self.buffers, self.rows
        own = slice(rows.start, rows.stop)
        self._read_actions = slice_reader(self._plan.actions, buffers, rows, self._action_objects)
        self._store_rewards = partial(
            struct.Struct(f"{len(rows)}d").pack_into, buffers["reward"][own].data, 0
        )
        self._terminated, self._truncated = (
            buffers["terminated"][own].data,
            buffers["truncated"][own].data,
        )
        self._no_flags = np.zeros(len(rows), bool).data

    def narrow(self, index: int) -> None:
        self._write, self._write_final = [self._write[index]], [self._write_final[index]]
        self._view_rows()

    def revive(self, row: int, seed: int | None) -> None:
        self._pending.discard(row)
        observation, info = _pair(self.envs[row - self.rows.start].reset(seed=seed))
        self._first[row] = snapshot(observation), snapshot(info)

    def between_episodes(self, row: int) -> bool:
        return row in self.lost or row in self._pending

    def reset(
        self,
        packed: bool,
        options: Sequence[dict[str, Any] | None],
        seeds: Sequence[int | None],
        chosen: Sequence[bool],
    ) -> Extras:
        infos: dict[int, Any] = {}
        self._objects.clear()
        for (row, env), own, seed, wanted in zip(self.each(), options, seeds, chosen, strict=True):
            if wanted:
                self._pending.discard(row)
                observation, info = _pair(env.reset(seed=seed, options=snapshot(own)))
                self._write[row - self.rows.start](observation)
                self._first.pop(row, None)
                if row in self.lost:
                    self.lost.remove(row)
                    info = {**info, **_FAILED_INFO}
                self._note(infos, "info", row, info)
        return self._extras(infos, {}, packed)

    def step(self, autoreset: int, packed: bool, action_objects: Sequence[Objects] = ()) -> Extras:
        if self.lost and self.rows.start in self.lost:
            return self._report_loss(autoreset, packed)
        if self._objects:  # left by another row that failed half way
            self._objects.clear()
        if action_objects or self._action_objects:
            self._action_objects.clear()
            for objects in action_objects:
                self._action_objects.update(objects)
        if self._flagged:
            self._terminated[:] = self._truncated[:] = self._no_flags
            self._flagged.difference_update(self.rows)
        infos: dict[int, Any] = {}
        final_infos: dict[int, Any] = {}
        self._store_rewards(*self._loop(self, autoreset, self._read_actions(), infos, final_infos))
        if infos or final_infos or self._objects:
            return self._extras(infos, final_infos, packed)
        return None

    def _step_rows(
        self, autoreset: int, actions: Any, infos: dict[int, Any], final_infos: dict[int, Any], /
    ) -> list[Any]:
        """The row loop, which returns the rewards. `c/gym_runner.c` is its twin."""
        cursor, pending, every_info = self.cursor, self._pending, self._has_numeric_infos
        rewards = []
        for row, env, write, action in zip(self.rows, self.envs, self._write, actions):  # noqa: B905
            cursor[0] = row
            if pending and row in pending:
                observation, reward, info = self._begin_episode(row, env)
            else:
                observation, reward, terminated, truncated, info = env.step(action)
                if not (terminated is truncated is False and type(reward) in PLAIN_REWARDS):
                    result = observation, reward, terminated, truncated, info
                    observation, reward, info = self._conclude(
                        row, env, result, autoreset, final_infos
                    )
            write(observation)
            rewards.append(reward)
            if every_info or info:
                self._note(infos, "info", row, info)
        return rewards

    def _begin_episode(self, row: int, env: Any) -> Outcome:
        self._pending.remove(row)
        observation, info = self._first.pop(row) if row in self._first else _pair(env.reset())
        return observation, 0.0, info

    def _conclude(
        self, row: int, env: Any, result: Any, autoreset: int, final_infos: dict[int, Any]
    ) -> Outcome:
        """Check what a row's step returned, and act on an ending."""
        observation, reward, terminated, truncated, info = result
        if type(reward) not in PLAIN_REWARDS:
            reward = float(as_numbers(reward, (), "reward"))
        if not type(terminated) is type(truncated) is bool:
            terminated, truncated = _flag(terminated, "terminated"), _flag(truncated, "truncated")
        if terminated or truncated:
            index = row - self.rows.start
            self._flagged.add(row)
            self._terminated[index], self._truncated[index] = terminated, truncated
            if autoreset == _SAME_STEP:
                self._write_final[index](observation)
                if type(info) is not dict or info or self._has_numeric_infos:
                    self._note(final_infos, "final_info", row, info)
                self._final_rewards[row] = float(reward)
                observation, info = _pair(env.reset())
            elif autoreset == _NEXT_STEP:
                self._pending.add(row)
        return observation, reward, info

    def _report_loss(self, autoreset: int, packed: bool) -> Extras:
        """The step of a single row that was rebuilt. The caller adds its last good observation."""
        row, buffers = self.rows.start, self.buffers
        self._objects.clear()
        self.lost.remove(row)
        self._flagged.add(row)
        buffers["failed"][row] = True
        in_episode = not buffers["between_episodes"][row]
        # If only the reset after an ending failed, that ending stands, as far as it is in buffers.
        if self._plan.observations.has_objects:
            self._final_rewards[row] = math.nan
        if math.isnan(reward := self._final_rewards[row]):
            reward, self._terminated[0], self._truncated[0] = 0.0, False, in_episode
        self._store_rewards(reward)
        infos: dict[int, Any] = {}
        final_infos: dict[int, Any] = {}
        info: dict[str, Any] = {}
        if in_episode and autoreset != _SAME_STEP:
            self._pending.add(row)
        else:
            observation, info = self._first.pop(row)
            self._write[0](observation)
            if in_episode:
                self._note(final_infos, "final_info", row, _FAILED_INFO)
        self._note(infos, "info", row, {**info, **_FAILED_INFO})
        return self._extras(infos, final_infos, packed)

    def export(self, save: Callable[[Any], Any] | None = None) -> list[tuple[Any, bool, Loss]]:
        """Each env or what `save` makes of it, whether its autoreset is pending, and its loss."""
        between = self.buffers["between_episodes"]
        return [
            (
                env if save is None else save(env),
                bool(between[row]) if row in self.lost else row in self._pending,
                (row in self.lost, snapshot(self._first[row])) if row in self._first else None,
            )
            for row, env in self.each()
        ]

    def restore(
        self, load: Callable[[Any, Any], Any], saved: Sequence[Any], losses: Sequence[Loss]
    ) -> list[Any]:
        """Return `load(env, saved)` for each row. Its past is then that of the saved row."""
        self._recall([False] * len(losses), losses)
        return self.apply(load, saved)

    def _recall(self, pending: Sequence[bool], losses: Sequence[Loss]) -> None:
        for row, waiting, loss in zip(self.rows, pending, losses, strict=True):
            self.buffers["between_episodes"][row] = waiting
            self._first.pop(row, None)
            lost = False
            if loss:
                lost, self._first[row] = loss
            (self._pending.add if waiting and not lost else self._pending.discard)(row)
            (self.lost.add if lost else self.lost.discard)(row)

    def resume(
        self, observations: Sequence[Any], pending: Sequence[bool], losses: Sequence[Loss]
    ) -> Extras:
        """Go on where the envs stood when they were exported."""
        self._recall(pending, losses)
        for write, observation in zip(self._write, observations, strict=True):
            write(observation)
        return self._extras({}, {}, True)

    def _note(self, infos: dict[int, Any], name: str, row: int, info: Any) -> None:
        """Take a row's info now, since the row may reuse the dict and what is in it."""
        if type(info) is not dict:
            if not isinstance(info, Mapping):
                raise TypeError(f"info must be a dict, not {info!r:.80}")
            info = dict(info)
        if info and self._keep_infos:
            infos[row] = snapshot(info)
        for leaf, array, present in self._numeric_infos[name]:
            value = info
            for key in leaf.path:
                value = value.get(key) if isinstance(value, Mapping) else None
            present[row] = value is not None
            array[row] = 0 if value is None else conform(value, leaf, "info")

    def _extras(self, infos: dict[int, Any], final_infos: dict[int, Any], packed: bool) -> Extras:
        objects: Objects = {}
        if self._objects:
            objects = self._objects.copy()
            self._objects.clear()
        if not packed:
            return infos, final_infos, objects
        return (
            self._pack(infos) if infos else {},
            self._pack(final_infos) if final_infos else {},
            objects,
        )


def _pair(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise TypeError(f"reset must return (observation, info), but returned {result!r:.80}")
    return result[0], result[1]


def _flag(value: Any, name: str) -> bool:
    if type(value) is bool or type(value) is np.bool_:
        return bool(value)
    return bool(as_numbers(value, (), name))
