"""What a TensorDict probe does, in NumPy, apart from the class that a library wants it in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces

from vecspec.spec.probes import teams as rules
from vecspec.spec.probes.counters import Probe
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.probes.layouts import fill
from vecspec.spec.probes.teams import FLAGS, Leaves, Path, Position, Sizes, Team

SAVED_POSITIONS = "probe_positions"
"""The key under which a team saves its state."""
SEEDED = "seeded"
"""What a team notes in the journal when it is given a seed."""


@dataclass(frozen=True)
class Declaration:
    """An example of each entry of a row, by purpose."""

    observations: Leaves
    actions: Leaves
    rewards: Leaves
    flags: Leaves
    sizes: Sizes
    device: str = "cpu"
    late: bool = False


class CounterRole:
    """A Gymnasium probe under "observation" and "action". A Tuple has the keys "0", "1", ..."""

    def __init__(self, env: ProbeEnv) -> None:
        self.env, self._seed = env, None
        self.declaration = Declaration(
            _flattened(fill(env.probe.observation, 0), ("observation",)),
            _flattened(fill(env.probe.action, 0), ("action",)),
            {("reward",): np.zeros(1, np.float32)},
            _flags(False, False),
            {(): ()},
        )

    def seed(self, seed: Any) -> None:
        self._seed = seed

    def reset(self, masks: Leaves, options: dict[str, Any] | None) -> Leaves:
        seed, self._seed = self._seed, None
        observation, _ = self.env.reset(seed=seed, options=options)
        return self._observed(observation) | _flags(False, False)

    def step(self, actions: Leaves) -> Leaves:
        def nested(layout: Any, path: Path) -> Any:
            if isinstance(layout, dict):
                return {key: nested(part, (*path, key)) for key, part in layout.items()}
            if isinstance(layout, list):
                return tuple(nested(part, (*path, str(i))) for i, part in enumerate(layout))
            return actions.get(path)

        result = self.env.step(nested(self.env.probe.action, ("action",)))
        observation, reward, terminated, truncated, _ = result
        paid = {("reward",): np.array([reward], np.float32)}
        return self._observed(observation) | paid | _flags(terminated, truncated)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Some libraries start every row from the state of one that they have tried out."""

    def _observed(self, observation: Any) -> Leaves:
        declared = self.declaration.observations
        found = _flattened(observation, ("observation",))
        return {path: np.asarray(leaf, declared[path].dtype) for path, leaf in found.items()}


def _flattened(value: Any, path: Path) -> Leaves:
    if not isinstance(value, dict | tuple):
        return {path: np.asarray(value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    parts = (_flattened(item, (*path, str(key))) for key, item in items)
    return {inner: leaf for part in parts for inner, leaf in part.items()}


def _flags(terminated: Any, truncated: Any) -> Leaves:
    values = (terminated or truncated, terminated, truncated)
    return {(name,): np.array([value], bool) for name, value in zip(FLAGS, values, strict=True)}


class TeamRole:
    def __init__(self, team: Team, row: int, journal_path: str | None = None) -> None:
        self.env = ProbeEnv(Probe(), row, journal_path)
        self._team, self._row, self._positions = team, row, rules.unstarted(team)
        self.declaration = Declaration(
            rules.observations(team, row, self._positions),
            rules.actions_for(team, row, 0),
            rules.rewards(team, row, self._positions),
            rules.flags(team, self._positions),
            team.sizes,
            team.device,
            team.late,
        )

    def seed(self, seed: int | None) -> None:
        if seed is not None:  # a team draws no random numbers
            self.env.record(SEEDED)

    def reset(self, masks: Leaves, options: dict[str, Any] | None) -> Leaves:
        if () in masks and not self._team.batch_size:
            masks = {}  # like most single envs, it takes the call itself for the request
        self._positions = rules.after_reset(self._team, self._positions, masks)
        return self._state()

    def step(self, actions: Leaves) -> Leaves:
        self._positions = rules.after_step(self._positions, actions)
        return self._state() | rules.rewards(self._team, self._row, self._positions)

    def state_dict(self) -> dict[str, Any]:
        return {SAVED_POSITIONS: [[np.ravel(axis).tolist() for axis in c] for c in self._positions]}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._positions = tuple(
            Position(
                *(np.array(axis, np.int64).reshape(self._team.shape(group)) for axis in position)
            )
            for group, position in zip(self._team.groups, saved[SAVED_POSITIONS], strict=True)
        )

    def _state(self) -> Leaves:
        flags = rules.flags(self._team, self._positions).items()
        written = {path: flag for path, flag in flags if path[-1] in self._team.writes}
        return rules.observations(self._team, self._row, self._positions) | written


Role: TypeAlias = CounterRole | TeamRole
"""The role that a row plays. Its `env` has the forwarded attributes, and writes the journal."""


class TeamEnv(gymnasium.Env[Any, Any]):
    """A flat team as a Gymnasium env."""

    def __init__(self, team: Team, row: int, journal_path: str | None = None) -> None:
        self._role = role = TeamRole(team, row, journal_path)
        shape = role.declaration.observations["observation",].shape
        self.observation_space = spaces.Box(-(2**24), 2**24, shape)
        self.action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._role.seed(seed)
        return self._role.reset({}, options)["observation",], {}

    def step(self, action: Any) -> Any:
        self._role.env.record(f"action on {getattr(action, 'device', 'cpu')}")
        values = np.zeros(2) if getattr(action, "is_meta", False) else np.array(action.tolist())
        found = self._role.step({("action",): values})
        scalars = (found[name,].item() for name in ("reward", "terminated", "truncated"))
        return found["observation",], *scalars, {}

    def state_dict(self) -> dict[str, Any]:
        return self._role.state_dict()

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._role.load_state_dict(saved)
