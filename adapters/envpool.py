"""EnvPool: a pool with the Gymnasium interface."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from vecspec.adapters.asynchronous import SendsAndReceives
from vecspec.spec import (
    Autoreset,
    Configuration,
    DeclaredSpaces,
    Flags,
    Output,
    Seeding,
    Send,
    Traits,
    handed,
)


def _make(num_envs: int, batch_size: int | None = None) -> Any:
    import envpool

    sizes = {"num_envs": num_envs, "batch_size": batch_size or num_envs}
    return envpool.make_gymnasium("CartPole-v1", **sizes, max_episode_steps=25)


class EnvPoolAdapter(SendsAndReceives):
    serves: ClassVar[tuple[str, ...]] = (
        "envpool.python.envpool.EnvPoolMixin",
        "envpool.python.gymnasium_envpool.GymnasiumEnvPoolMixin",
    )
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("envpool", _make, ("envpool",), "envpool"),
    )

    def __init__(self, env: Any) -> None:
        self.env = env
        if env.config.get("max_num_players", 1) > 1:
            raise ValueError("check the pool with one player in each env")
        if not hasattr(env, "action_space"):
            raise ValueError(
                "check the pool through its Gymnasium interface: envpool.make_gymnasium"
            )

    @property
    def batch_size(self) -> int:
        return int(self.env.config["batch_size"] or len(self.env))

    @property
    def traits(self) -> Traits:
        return Traits(
            autoreset=Autoreset.NEXT_STEP,
            partial_reset=True,
            seeding=Seeding.NONE,
            seed_list=False,
            options=False,
            flags=Flags.TRUNCATION_WINS,
            lockstep=not self.env.is_async,
            send=Send.ANY,
        )

    def spaces(self) -> DeclaredSpaces:
        return DeclaredSpaces(self.env.observation_space, self.env.action_space)

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        if self.env.is_async:
            return self.queued_reset(None)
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
