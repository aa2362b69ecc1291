"""Jumanji: an env, bare or under its wrappers. A time step says `done`, and a discount the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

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
    from jumanji import environments, wrappers

    snake = environments.Snake(num_rows=4, num_cols=4, time_limit=6)
    return wrappers.VmapAutoResetWrapper(snake, next_obs_in_extras=True)


class JumanjiAdapter(FunctionalAdapter):
    serves: ClassVar[tuple[str, ...]] = ("jumanji.Environment",)
    shapes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "a Jumanji env": ("reset()", "step()", "observation_spec", "action_spec", "reward_spec")
    }
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("jumanji", _make, ("jax", "jumanji"), "jumanji"),
    )

    def start(self, key: Any) -> Transition:
        state, timestep = self.env.reset(key)
        return (state, timestep.step_type), {"observations": plain(timestep.observation)}

    def advance(self, state: Any, action: Any, key: Any) -> Transition:
        state, timestep = self.env.step(state[0], action)
        last, extras = timestep.last(), timestep.extras or {}
        goes_on = (timestep.discount != 0).reshape(*last.shape, -1).any(-1)  # for some agent
        return (state, timestep.step_type), {
            "observations": plain(timestep.observation),
            "rewards": timestep.reward,
            "done": last,
            "truncated": last & goes_on,
            "infos": arrays_in(extras),
            "final_observations": plain(extras.get("next_obs")),
        }

    def rows_in(self, started: Transition) -> tuple[int, ...]:
        return tuple(started[0][1].shape)

    def spaces(self) -> DeclaredSpaces:
        env = self.env
        return DeclaredSpaces(
            _space(env.observation_spec), _space(env.action_spec), reward=_space(env.reward_spec)
        )

    def autoreset(self) -> Autoreset | None:
        return wrappers_mode(self.env, "_env", "jumanji")


def _space(spec: Any) -> Any:
    if parts := getattr(spec, "_specs", None):
        return spaces.Dict({name: _space(part) for name, part in parts.items()})
    if hasattr(spec, "num_values"):
        counts = np.asarray(spec.num_values)
        return spaces.MultiDiscrete(counts) if counts.ndim else spaces.Discrete(int(counts))
    bounds = (spec.minimum, spec.maximum) if hasattr(spec, "minimum") else ()
    return box(spec.shape, spec.dtype, *bounds)
