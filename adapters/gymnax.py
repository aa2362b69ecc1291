"""gymnax, and envs with its interface such as Craftax's: `(env, params)`, or the env alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from vecspec.adapters.finals import with_finals
from vecspec.adapters.functional import FunctionalAdapter, Transition, arrays_in, plain
from vecspec.adapters.spaces import as_gymnasium
from vecspec.spec import Autoreset, Configuration, DeclaredSpaces


def _make(num_envs: int) -> Any:
    import gymnax

    env, params = gymnax.make("CartPole-v1")
    return env, params.replace(max_steps_in_episode=25)


class GymnaxAdapter(FunctionalAdapter):
    serves: ClassVar[tuple[str, ...]] = ("gymnax.environments.Environment",)
    shapes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "a gymnax env": (
            *("reset()", "step()", "action_space()", "observation_space()"),
            "default_params or params",
        )
    }
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("gymnax", _make, ("jax", "gymnax"), "gymnax"),
    )

    def __init__(self, env: Any, num_envs: int | None = None, params: Any = None) -> None:
        self._params = getattr(env, "default_params", None) if params is None else params
        super().__init__(env, num_envs)

    def start(self, key: Any) -> Transition:
        observation, state = self.env.reset(key, self._params)
        return state, {"observations": plain(observation)}

    def advance(self, state: Any, action: Any, key: Any) -> Transition:
        observation, state, reward, *flags, info = self.env.step(key, state, action, self._params)
        names = ("terminated", "truncated") if len(flags) == 2 else ("done",)  # before 1.0
        return state, {
            "observations": plain(observation),
            "rewards": reward,
            **dict(zip(names, flags, strict=True)),
            "infos": arrays_in(info),
            "final_observations": plain(with_finals(info)["final_observations"]),
        }

    def rows_in(self, started: Transition) -> tuple[int, ...]:
        """Nothing but the observation says so, beside the space that it should lie in."""
        value, space = started[1]["observations"], self.spaces().single_observation
        while isinstance(value, dict | tuple):
            key = next(iter(value)) if isinstance(value, dict) else 0
            value, space = value[key], space[key]
        return tuple(value.shape[: max(len(value.shape) - len(space.shape), 0)])

    def spaces(self) -> DeclaredSpaces:
        declared = self.env.observation_space, self.env.action_space
        return DeclaredSpaces(*(as_gymnasium(space(self._params)) for space in declared))

    def autoreset(self) -> Autoreset | None:
        # Craftax also has envs that leave the restart to a wrapper.
        names = (cls.__name__ for cls in type(self.env).__mro__)
        return Autoreset.DISABLED if any("NoAutoReset" in n for n in names) else Autoreset.SAME_STEP
