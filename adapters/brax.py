"""Brax and MuJoCo Playground: an env, bare or under the training wrappers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from vecspec.adapters.finals import with_finals
from vecspec.adapters.functional import (
    FunctionalAdapter,
    Transition,
    arrays_in,
    plain,
    wrappers_mode,
)
from vecspec.adapters.spaces import box
from vecspec.spec import Autoreset, Configuration, DeclaredSpaces


def _make(num_envs: int) -> Any:
    from brax import envs

    pendulum = envs.get_environment("inverted_pendulum", backend="spring")
    return envs.training.wrap(pendulum, episode_length=12)


class BraxAdapter(FunctionalAdapter):
    serves: ClassVar[tuple[str, ...]] = ("brax.envs.Env", "mujoco_playground.MjxEnv")
    shapes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "a Brax env": ("reset()", "step()", "action_size")
    }
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("brax", _make, ("jax", "brax"), "brax"),
    )

    def start(self, key: Any) -> Transition:
        state = self.env.reset(key)
        return state, {"observations": plain(state.obs)}

    def advance(self, state: Any, action: Any, key: Any) -> Transition:
        state = self.env.step(state, action)
        return state, {
            "observations": plain(state.obs),
            "rewards": state.reward,
            "done": state.done,
            "truncated": state.info.get("truncation"),
            "infos": arrays_in(state.info),
            "final_observations": plain(with_finals(state.info)["final_observations"]),
        }

    def rows_in(self, started: Transition) -> tuple[int, ...]:
        return tuple(started[0].done.shape)

    def spaces(self) -> DeclaredSpaces:
        return DeclaredSpaces(None, box(self.env.action_size, low=-1, high=1))

    def autoreset(self) -> Autoreset | None:
        return wrappers_mode(self.env, "env", "brax", "mujoco_playground")
