"""A team: a TensorDict-native probe, as plain data and pure functions.

Its entries live in groups. Each element of a group, such as one agent, has a position of its own.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vecspec.spec.probes.counters import ENDLESS, Ending
from vecspec.spec.probes.layouts import fill

Path: TypeAlias = tuple[str, ...]
Leaves: TypeAlias = dict[Path, NDArray[Any]]
Sizes: TypeAlias = Mapping[Path, tuple[int, ...]]
"""The batch size of the root, and of each group that has one of its own."""

FLAGS = ("done", "terminated", "truncated")
STAMP = ("row", "element", "episode", "step", "action digest")


@dataclass(frozen=True)
class Group:
    key: Path = ()
    agents: tuple[int, ...] = ()
    """The batch dimensions that it has beyond the team's."""
    lengths: tuple[int, ...] = ()
    """The episode lengths of its elements, in turn. A group without any has no flags."""
    acts: bool = False
    earns: bool = False
    observes: bool = True
    padding: int = 0
    """Further columns of its observation."""


@dataclass(frozen=True)
class Team:
    groups: tuple[Group, ...]
    batch_size: tuple[int, ...] = ()
    ending: Ending = Ending.TERMINATED
    writes: tuple[str, ...] = FLAGS
    """The flags that it returns. It declares "done" and "terminated" in any case."""
    extras: tuple[str, ...] = ()
    """Layouts of further observations at the root, for a team without a batch size."""
    device: str = "cpu"
    late: bool = False
    """Its results are still queued on the device's stream when it returns them."""

    @property
    def sizes(self) -> Sizes:
        return {(): self.batch_size} | {group.key: self.shape(group) for group in self.groups}

    @property
    def is_flat(self) -> bool:
        """Whether a Gymnasium env can stand for it."""
        usual = Team(self.groups[:1], ending=self.ending)
        return self == usual and self.groups[0].key == ()

    def shape(self, group: Group) -> tuple[int, ...]:
        return (*self.batch_size, *group.agents)


def solo(*lengths: int, padding: int = 0, **others: Any) -> Team:
    """A team with everything at the root."""
    root = Group(lengths=lengths or (ENDLESS,), acts=True, earns=True, padding=padding)
    return Team((root,), **others)


class Position(NamedTuple):
    """Where each element of a group stands."""

    episode: NDArray[Any]
    step: NDArray[Any]
    heard: NDArray[Any]
    """A digest of the actions of the last step."""


Positions: TypeAlias = tuple[Position, ...]


def unstarted(team: Team, episodes_played: int = 0) -> Positions:
    zeros = (np.zeros(team.shape(group), np.int64) for group in team.groups)
    return tuple(Position(zero + episodes_played - 1, zero, zero) for zero in zeros)


def after_reset(team: Team, positions: Positions, masks: Leaves) -> Positions:
    """`masks` has an entry for each group that was given one. With none, everything restarts."""

    def restarted(group: Group, position: Position) -> Position:
        chosen = _chosen(team, group, masks)
        return Position(
            position.episode + chosen, position.step * ~chosen, position.heard * ~chosen
        )

    return tuple(map(restarted, team.groups, positions))


def _chosen(team: Team, group: Group, masks: Leaves) -> NDArray[Any]:
    shape, dims = team.shape(group), len(team.batch_size)
    if () not in masks and group.key in masks:
        return masks[group.key].reshape(shape).astype(bool)
    whole = np.full(team.batch_size, not masks)
    for mask in [masks[()]] if () in masks else masks.values():
        whole = whole | mask.any(axis=tuple(range(dims, mask.ndim)))
    return np.broadcast_to(np.reshape(whole, (*team.batch_size, *[1] * len(group.agents))), shape)


def after_step(positions: Positions, actions: Leaves) -> Positions:
    told = repr([(path, actions[path].tolist()) for path in sorted(actions)])
    digest = 1 + zlib.crc32(told.encode()) % 2**22
    return tuple(Position(c.episode, c.step + 1, c.heard * 0 + digest) for c in positions)


def _elements(shape: tuple[int, ...]) -> NDArray[Any]:
    return np.arange(int(np.prod(shape))).reshape(shape)


def _column(values: Any, dtype: Any) -> NDArray[Any]:
    return np.asarray(values, dtype)[..., None].copy()


def observations(team: Team, row: int, positions: Positions) -> Leaves:
    """For each group that observes, a stamp with the columns of `STAMP`."""
    found: Leaves = {}
    for number, (group, position) in enumerate(zip(team.groups, positions, strict=True)):
        if group.observes:
            element = _elements(team.shape(group)) + 1000 * number
            columns = [
                row + 0 * element,
                element,
                *position,
                *[position.step + 0.5] * group.padding,
            ]
            found[*group.key, "observation"] = np.stack(columns, -1).astype(np.float32)
    if team.extras:
        key = zlib.crc32(b"".join(stamp.tobytes() for stamp in found.values()))
        found |= {(name,): np.asarray(fill(name, key)) for name in team.extras}
    return found


def rewards(team: Team, row: int, positions: Positions) -> Leaves:
    return {
        (*group.key, "reward"): _column(
            position.step + row / 8 + _elements(team.shape(group)) * 16, np.float32
        )
        for group, position in zip(team.groups, positions, strict=True)
        if group.earns
    }


def ended(team: Team, positions: Positions) -> Leaves:
    """For each group with flags, which of its elements have ended."""
    return {
        group.key: _column(position.step >= np.resize(group.lengths, team.shape(group)), bool)
        for group, position in zip(team.groups, positions, strict=True)
        if group.lengths
    }


def flags(team: Team, positions: Positions) -> Leaves:
    """Every flag that the team declares."""
    applies = {
        "done": True,
        "terminated": team.ending is not Ending.TRUNCATED,
        "truncated": team.ending is not Ending.TERMINATED,
    }
    return {
        (*key, name): over & applies[name]
        for key, over in ended(team, positions).items()
        for name in FLAGS
        if name != "truncated" or name in team.writes
    }


def actions_for(team: Team, row: int, tick: int) -> Leaves:
    """The actions that a check gives `row` at step number `tick`. No two are alike."""
    found: Leaves = {}
    for number, group in enumerate(team.groups):
        if group.acts:
            place = _elements((*team.shape(group), 2)) + 1
            found[*group.key, "action"] = np.asarray(
                (((tick % 64 * 8 + row % 8) * 4 + number) * 256 + place) / 2**20, np.float32
            )
    return found
