"""EnvPool: a pool with the Gymnasium interface, with all rows stepping together."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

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


def _make(num_envs: int) -> Any:
    import envpool

    return envpool.make_gymnasium("CartPole-v1", num_envs=num_envs, max_episode_steps=25)


class EnvPoolAdapter:
    serves: ClassVar[tuple[str, ...]] = (
        "envpool.python.envpool.EnvPoolMixin",
        "envpool.python.gymnasium_envpool.GymnasiumEnvPoolMixin",
    )
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("envpool", _make, ("envpool",), "envpool"),
    )
    traits = Traits(
        autoreset=Autoreset.NEXT_STEP,
        partial_reset=True,
        seeding=Seeding.NONE,
        seed_list=False,
        options=False,
        flags=Flags.TRUNCATION_WINS,
    )

    def __init__(self, env: Any) -> None:
        self.env = env
        if env.is_async or env.config.get("max_num_players", 1) > 1:
            raise ValueError(
                "the specification is about rows that step together. Check the pool with "
                "batch_size equal to num_envs, and with one player in each env"
            )
        if not hasattr(env, "action_space"):
            raise ValueError(
                "check the pool through its Gymnasium interface: envpool.make_gymnasium"
            )

    def spaces(self) -> DeclaredSpaces:
        return DeclaredSpaces(self.env.observation_space, self.env.action_space)

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        chosen: dict[str, Any] = {}
        if mask is not None and "options" in inspect.signature(self.env.reset).parameters:
            chosen["options"] = handed({"reset_mask": mask})
        elif mask is not None:  # older releases take only the ids of the rows
            chosen["env_id"] = handed(np.arange(len(mask), dtype=np.int32)[mask])
        observations, infos = self.env.reset(**chosen)
        return Output(observations, infos=infos, rows=None if mask is None else infos["env_id"])

    def step(self, actions: Any) -> Output:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        return Output(observations, rewards, terminated, truncated, infos=infos)

    def close(self) -> None:
        self.env.close()
