"""Batches of PettingZoo parallel games with a batch for each agent: AgileRL's, and Isaac Lab's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from vecspec.adapters.finals import with_finals
from vecspec.adapters.gymnasium import declared_mode
from vecspec.adapters.spaces import as_gymnasium
from vecspec.spec import Configuration, DeclaredSpaces, Output, PerRow, Traits, handed


def _agilerl(pz_env_fns: Sequence[Callable[[], Any]]) -> Any:
    from agilerl.vector import AsyncPettingZooVecEnv

    return AsyncPettingZooVecEnv(pz_env_fns)


class PettingZooAdapter:
    """A value is a dict by agent. Where the game has one agent, it is that agent's."""

    serves: ClassVar[tuple[str, ...]] = ("agilerl.vector.PettingZooVecEnv",)
    shapes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "a batch of PettingZoo parallel games": (
            *("num_envs", "possible_agents or agents", "reset()", "step()"),
            "single_action_space() or action_space()",
        )
    }
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("agilerl", _agilerl, ("agilerl",), "agilerl"),
    )

    def __init__(self, env: Any) -> None:
        self.env = env
        self._agents = list(getattr(env, "possible_agents", None) or env.agents)
        for name in ("get_attr", "set_attr", "call"):
            if hasattr(env, name):
                setattr(self, name, getattr(env, name))

    @property
    def traits(self) -> Traits:
        return Traits(
            autoreset=declared_mode(self.env),
            partial_reset=False,
            final_observation=None,
            lends_buffers=getattr(self.env, "copy", True) is False,
        )

    def spaces(self) -> DeclaredSpaces:
        env, names = self.env, ("observation_space", "action_space")
        singles = [f"single_{name}" for name in names]
        given = [*singles, *names] if hasattr(env, singles[1]) else names
        return DeclaredSpaces(*(self._space(getattr(env, name, None)) for name in given))

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        if mask is not None:
            raise ValueError("a batch of games has no partial reset")
        result = self.env.reset(seed=seed, options=options)
        return Output(self._shown(result[0]), raw=result, **self._told(result[1]))

    def step(self, actions: Any) -> Output:
        given = handed({self._agents[0]: actions}) if len(self._agents) == 1 else actions
        *values, infos = result = self.env.step(given)
        return Output(*map(self._shown, values), raw=result, **self._told(infos))

    def close(self) -> None:
        self.env.close()

    def _space(self, of: Callable[[str], Any] | None) -> Any:
        if not callable(of):
            return None
        each = [(agent, as_gymnasium(of(agent))) for agent in self._agents]
        return each[0][1] if len(each) == 1 else spaces.Dict(each)

    def _shown(self, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, list | np.ndarray):  # an entry for each row, or a mask
            by_row = isinstance(value, list) or value.dtype == object
            return PerRow(map(self._shown, value)) if by_row else value
        # AgileRL's view of its shared memory is no dict, and may lack an agent.
        present = {agent: value[agent] for agent in self._agents if agent in value}
        return present.get(self._agents[0]) if len(self._agents) == 1 else present

    def _told(self, infos: Any) -> dict[str, Any]:
        """Final data stand beside the agents' infos, or among each agent's."""
        outer = {name: self._shown(value) for name, value in with_finals(infos).items()}
        if _holds_any(outer["final_observations"]):
            return outer if _holds_any(outer["final_infos"]) else {**outer, "final_infos": None}
        own = outer["infos"]
        if len(self._agents) == 1:
            told = with_finals([i or {} for i in own] if isinstance(own, list) else own or {})
            return told if _holds_any(told["final_infos"]) else {**told, "final_infos": None}
        if isinstance(own, list):
            return {"infos": own, "final_observations": PerRow(map(_finals_by_agent, own))}
        return {"infos": own, "final_observations": _finals_by_agent(own)}


def _finals_by_agent(infos: Mapping[str, Any]) -> dict[str, Any] | None:
    found = {agent: with_finals(info)["final_observations"] for agent, info in infos.items()}
    return {agent: final for agent, final in found.items() if final is not None} or None


def _holds_any(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_holds_any, value))
    return bool(value) if isinstance(value, dict) else value is not None
