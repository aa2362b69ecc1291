"""Probes as PettingZoo parallel games: a counter as a game of one, and a game of several."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from gymnasium import spaces

SOLO = "agent"
AGENTS = ("red_2", "blue_0", "red_10")
"""Neither their order as text nor that of their numbers is the order of the game."""


@dataclass(frozen=True)
class Game:
    """One row. Its last step ends every agent that is still there."""

    length: int
    truncates: bool = False
    absences: tuple[tuple[str, int, int], ...] = ()
    """An agent, the step that terminates it, and the step at which it is back."""
    unlike: bool = False
    """Each agent's observation has another size."""


class Table:
    """A game in play. An observation says whose it is, and which action that agent got."""

    def __init__(self, game: Game, row: int) -> None:
        self.game, self.row = game, row
        self.possible_agents, self.agents = list(AGENTS), list(AGENTS)
        self.metadata: dict[str, Any] = {"render_modes": [], "name": "vecspec_game"}
        self.render_mode = None
        self._played = self._step = 0

    def observation_space(self, agent: str) -> Any:
        return spaces.Box(-1e6, 1e6, (5 + self.game.unlike * AGENTS.index(agent),), np.float32)

    def action_space(self, agent: str) -> Any:
        return spaces.Box(-1e6, 1e6, (2,), np.float32)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, ...]:
        self._step, self.agents = 0, list(AGENTS)
        return self._by_agent(AGENTS, lambda a: (self._observe(a, None), self._info(a)))

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, ...]:
        """An action for an agent that is away is passed over, as most games do."""
        given = {agent: actions.get(agent) for agent in self.agents}
        self._step += 1
        over, absences = self._step >= self.game.length, self.game.absences
        leaving = {agent for agent, last, _ in absences if last == self._step}
        back = {agent for agent, _, again in absences if again == self._step}
        present = [agent for agent in AGENTS if agent in given or agent in back]

        def results(agent: str) -> tuple[Any, ...]:
            observation = self._observe(agent, given.get(agent))
            reward = 1 + zlib.crc32(observation.tobytes()) % 2**12 / 16
            cut = over and self.game.truncates and agent not in leaving
            return (
                observation,
                reward,
                agent in leaving or (over and not cut),
                cut,
                self._info(agent),
            )

        returned = self._by_agent(present, results) if present else ({},) * 5
        self.agents = [] if over else [agent for agent in present if agent not in leaving]
        self._played += over
        return returned

    def close(self) -> None:
        pass

    def _observe(self, agent: str, action: Any) -> Any:
        got = -1.0 if action is None else float(np.ravel(action)[0])
        stamp = [self.row, AGENTS.index(agent), self._played, self._step, got]
        return np.resize(np.array(stamp, np.float32), self.observation_space(agent).shape)

    def _info(self, agent: str) -> dict[str, Any]:
        return {"origin": self.row * 1024 + AGENTS.index(agent) * 64 + self._step + 0.5}

    def _by_agent(self, agents: Any, results: Callable[[str], Any]) -> tuple[Any, ...]:
        """The dicts differ in their order, as those of a game that fills them in separate loops."""
        each = {agent: results(agent) for agent in agents}
        orders = (agents, agents[::-1], agents, [*agents[1:], *agents[:1]], agents[::-1])
        count = len(each[agents[0]])
        return tuple({a: each[a][i] for a in order} for i, order in enumerate(orders[:count]))


def action_for(row: int, agent: str, tick: int) -> Any:
    """Its first number reads as the call, the row and the agent."""
    return np.array([tick * 100 + row * 10 + AGENTS.index(agent), 0.5], np.float32)


def describe(observation: Any) -> str | None:
    """Where an observation came from, if it is a game's."""
    if not isinstance(observation, np.ndarray) or observation.ndim != 1 or len(observation) < 5:
        return None
    row, agent, played, step, got = observation[:5].tolist()
    if agent not in range(len(AGENTS)):
        return None
    acted = "no action" if got < 0 else f"action {got:g}"
    return f"{AGENTS[int(agent)]} of row {row:g} in game {played:g}, step {step:g}, after {acted}"


class _Solo:
    """A Gymnasium env as a game of one agent. Every other attribute is the env's."""

    def __init__(self, env: Any) -> None:
        vars(self).update(env=env, possible_agents=[SOLO], agents=[SOLO], metadata=env.metadata)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.env, name, value)

    def observation_space(self, agent: str) -> Any:
        return self.env.observation_space

    def action_space(self, agent: str) -> Any:
        return self.env.action_space

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, ...]:
        vars(self)["agents"] = [SOLO]
        return tuple({SOLO: part} for part in self.env.reset(seed=seed, options=options))

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, ...]:
        result = self.env.step(actions[SOLO])
        vars(self)["agents"] = [] if result[2] or result[3] else [SOLO]
        return tuple({SOLO: part} for part in result)

    def close(self) -> None:
        self.env.close()


@cache
def _parallel_env(cls: type) -> type:
    """The class as a `ParallelEnv`, which some libraries ask for, where PettingZoo is installed."""
    try:
        from pettingzoo import ParallelEnv
    except ImportError:
        return type(cls.__name__, (cls,), {"unwrapped": property(lambda self: self)})
    return type(cls.__name__, (cls, ParallelEnv), {})


def _build(maker: Callable[[], Any]) -> Any:
    made = maker()
    if isinstance(made, Table):
        return _parallel_env(Table)(made.game, made.row)
    return _parallel_env(_Solo)(made)


def as_games(makers: list[Callable[[], Any]]) -> list[Callable[[], Any]]:
    """Constructors of games, from those of Gymnasium envs or of tables."""
    return [partial(_build, maker) for maker in makers]
