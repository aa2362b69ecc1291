"""Stable-Baselines3: any `VecEnv`, wrappers included."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import VectorEnv

from vecspec.spec import (
    Autoreset,
    Configuration,
    DeclaredSpaces,
    Flags,
    Output,
    PerRow,
    Seeding,
    Traits,
    handed,
    split_rows,
)


def _make(env_fns: Sequence[Callable[[], Any]], kind: str, **keywords: Any) -> Any:
    from stable_baselines3.common import vec_env

    return getattr(vec_env, kind)(list(env_fns), **keywords)


def _configuration(name: str, **keywords: Any) -> Configuration:
    return Configuration(name, partial(_make, **keywords), ("stable_baselines3",), "sb3")


class Sb3Adapter:
    serves: ClassVar[tuple[str, ...]] = ("stable_baselines3.common.vec_env.VecEnv",)
    configurations: ClassVar[Sequence[Configuration]] = (
        _configuration("sb3-dummy", kind="DummyVecEnv"),
        _configuration("sb3-subproc", kind="SubprocVecEnv"),
    )
    api: ClassVar[str] = "sb3"
    """Stand-alone scripts make the calls that `reset` and `step` make here."""

    def __init__(self, env: Any) -> None:
        from stable_baselines3.common.vec_env import VecEnv

        self.env = self._innermost = env
        # Only the innermost `VecEnv` fills `reset_infos`. `unwrapped` may lead to another library.
        while isinstance(inner := vars(self._innermost).get("venv"), VecEnv):
            self._innermost = inner
        # A bridge such as SuperSuit's hands the actions to a Gymnasium batch as they are.
        self._takes_stacked = isinstance(inner, VectorEnv)

    @property
    def traits(self) -> Traits:
        return Traits(
            autoreset=Autoreset.SAME_STEP,
            partial_reset=False,
            seeding=Seeding.OFFSET,
            seed_list=False,
            flags=Flags.ONE,
            refuses=("nested",),
            wrapper=self.env is not self._innermost,
        )

    def spaces(self) -> DeclaredSpaces:
        return DeclaredSpaces(self.env.observation_space, self.env.action_space)

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        if mask is not None:
            raise ValueError("a VecEnv has no partial reset")
        if seed is not None:
            self.env.seed(seed)
        if options is not None:
            self.env.set_options(options)
        observations = self.env.reset()
        # The list is an attribute that the env keeps up to date; only its entries are results.
        return Output(observations, infos=PerRow(self._innermost.reset_infos))

    def step(self, actions: Any) -> Output:
        if not (self._takes_stacked or isinstance(actions, np.ndarray)):
            actions = handed(split_rows(actions))
        observations, rewards, dones, infos = self.env.step(actions)
        return Output(
            observations,
            rewards,
            truncated=PerRow(info.get("TimeLimit.truncated", False) for info in infos),
            done=dones,
            infos=infos,
            final_observations=PerRow(info.get("terminal_observation") for info in infos),
        )

    def get_attr(self, name: str) -> Any:
        return self.env.get_attr(name)

    def set_attr(self, name: str, values: list[Any]) -> None:
        for row, value in enumerate(values):
            self.env.set_attr(name, value, indices=row)

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return self.env.env_method(name, *args, **kwargs)

    def close(self) -> None:
        self.env.close()
