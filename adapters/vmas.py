"""VMAS: an `Environment`, or its Gymnasium wrapper. A row is one world with all of its agents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from vecspec.adapters.spaces import as_gymnasium
from vecspec.spec import (
    Autoreset,
    Configuration,
    DeclaredSpaces,
    Flags,
    Output,
    Seeding,
    Traits,
    handed,
)


def _make(num_envs: int, device: str = "cpu") -> Any:
    import vmas

    return vmas.make_env(
        "navigation",
        num_envs,
        device,
        max_steps=12,
        terminated_truncated=True,
        n_agents=2,
        collisions=False,
    )


def _joined(parts: Any) -> Any:
    """One value for each agent, in the structure of the spaces."""
    return parts if isinstance(parts, Mapping) else tuple(parts)


class VmasAdapter:
    serves: ClassVar[tuple[str, ...]] = (
        "vmas.simulator.environment.Environment",
        "vmas.simulator.environment.GymnasiumVectorizedWrapper",
    )
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("vmas", _make, ("vmas",), "vmas"),
    )

    def __init__(self, env: Any) -> None:
        self.env, self._world = env, getattr(env, "unwrapped", env)

    @property
    def traits(self) -> Traits:
        two_flags = getattr(self._world, "terminated_truncated", False)  # 1.4.0 lacks it
        return Traits(
            autoreset=Autoreset.DISABLED,
            partial_reset=self.env is self._world,
            seeding=Seeding.SHARED,
            seed_list=False,
            separate_seeding=True,
            options=False,
            resets_when_built=True,
            slow_start=True,
            flags=Flags.TWO if two_flags else Flags.ONE,
        )

    def spaces(self) -> DeclaredSpaces:
        world = self._world
        return DeclaredSpaces(*map(as_gymnasium, (world.observation_space, world.action_space)))

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        if self.env is not self._world:
            return Output(_joined(self.env.reset(seed=seed)[0]))
        if mask is None:
            return Output(_joined(self.env.reset(seed=seed)))
        # VMAS resets one row at a time, and returns all of them each time.
        results = [self.env.reset_at(row) for row, chosen in enumerate(mask) if chosen]
        if not results:
            return Output((), rows=[])
        return Output(_joined(results[-1]), rows=list(range(self.env.num_envs)))

    def step(self, actions: Any) -> Output:
        given = actions if isinstance(actions, Mapping) else handed(list(actions))
        observations, rewards, *flags, infos = self.env.step(given)
        names = ("terminated", "truncated") if len(flags) == 2 else ("done",)
        return Output(
            _joined(observations),
            self._by_agent(rewards),
            infos=self._by_agent(infos),
            **dict(zip(names, flags, strict=True)),
        )

    def close(self) -> None:
        raise NotImplementedError("VMAS has no close")

    def _by_agent(self, parts: Any) -> Any:
        names = (agent.name for agent in self._world.agents)
        return parts if isinstance(parts, Mapping) else dict(zip(names, parts, strict=True))
