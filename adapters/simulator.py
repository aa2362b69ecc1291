"""Batched simulators that share a shape and no base class: Isaac Lab's style, and rsl_rl's."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from vecspec.adapters.finals import with_finals
from vecspec.adapters.gymnasium import declared_mode
from vecspec.adapters.spaces import as_gymnasium, box
from vecspec.adapters.tensors import like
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


def _mjlab(num_envs: int, device: str = "cpu") -> Any:
    import mjlab.tasks  # noqa: F401  (registers the tasks)
    from mjlab.envs import ManagerBasedRlEnv
    from mjlab.tasks.registry import load_env_cfg

    config = load_env_cfg("Mjlab-Cartpole-Balance")
    config.scene.num_envs, config.episode_length_s = num_envs, 1.0
    return ManagerBasedRlEnv(config, device=device)


class SimulatorAdapter:
    serves: ClassVar[tuple[str, ...]] = ("mjlab.envs.ManagerBasedRlEnv",)
    shapes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "a simulator in the style of Isaac Lab or mjlab": (
            *("num_envs", "reset()", "step()"),
            "single_action_space or action_space",
        ),
        "a simulator in the style of rsl_rl or Genesis": (
            *("num_envs", "num_actions", "step()"),
            "reset() or get_observations()",
        ),
    }
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("mjlab", _mjlab, ("mjlab",), "mjlab"),
    )

    def __init__(self, env: Any) -> None:
        self.env = env
        self._observations: Any = None
        # A guess, until a step has shown how many flags there are.
        self._one_flag = hasattr(env, "num_actions") and not hasattr(env, "single_action_space")
        self._takes = inspect.signature(env.reset).parameters if hasattr(env, "reset") else {}
        passes_on = any(p.kind is p.VAR_KEYWORD for p in self._takes.values())
        inner = getattr(getattr(env, "unwrapped", None), "reset", None)
        if passes_on and inner:
            self._takes = {**inspect.signature(inner).parameters, **self._takes}

    @property
    def traits(self) -> Traits:
        config = self._find("cfg")
        mode = declared_mode(self.env) or Autoreset.SAME_STEP
        seeds_apart = hasattr(self.env, "reset") and callable(self._find("seed"))
        return Traits(
            autoreset=mode if getattr(config, "auto_reset", True) else Autoreset.DISABLED,
            partial_reset="env_ids" in self._takes,
            seeding=None if "seed" in self._takes or seeds_apart else Seeding.NONE,
            seed_list=False,
            separate_seeding="seed" not in self._takes,
            options=False,
            flags=Flags.ONE if self._one_flag else Flags.TWO,
            integer_flags=self._one_flag,
            final_observation=getattr(config, "compute_final_obs", None),
            lends_buffers=True,
            # rsl_rl never resets its env. mjlab has this method too, and waits for a reset.
            resets_when_built=self._one_flag and hasattr(self.env, "get_observations"),
        )

    def spaces(self) -> DeclaredSpaces:
        observation, action = (
            as_gymnasium(self._find(f"single_{name}_space")) for name in ("observation", "action")
        )
        if action is None and (declared := self._find("action_space")) is not None:
            action = _one_row(as_gymnasium(declared), self._find("num_envs"))
        if action is None:
            action = box(self._find("num_actions"))
        # rsl_rl's wrappers pass on only some groups of the observation that the simulator declares.
        return DeclaredSpaces(None if self._one_flag else observation, action)

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        env, given = self.env, {}
        if not hasattr(env, "reset"):
            if self._observations is not None:
                raise NotImplementedError("it has no reset(), so only a new instance starts afresh")
            return self._started(env.get_observations())
        if seed is not None and "seed" in self._takes:
            given["seed"] = seed
        elif seed is not None:
            self._find("seed")(seed)
        if mask is None:
            if (
                "env_ids" in self._takes
                and self._takes["env_ids"].default is inspect.Parameter.empty
            ):
                given["env_ids"] = handed(self._every_row())
            return self._started(env.reset(**given))
        given["env_ids"] = handed(like(self._observations, np.flatnonzero(mask)))
        return self._started(env.reset(**given), rows=range(self._find("num_envs")))

    def step(self, actions: Any) -> Output:
        *values, extras = self.env.step(actions)
        if len(values) == 4 and (values[1] is None or hasattr(self.env, "num_privileged_obs")):
            del values[1]  # rsl_rl 1 and legged_gym return the critic's observations second
        if len(values) not in (3, 4):
            raise ValueError(
                f"step returned {len(values) + 1} values. Return five, as Isaac Lab does, or "
                "observations, rewards, dones and extras, as rsl_rl does"
            )
        self._observations, self._one_flag = values[0], len(values) == 3
        if not self._one_flag:
            return Output(*values, **_told(extras))
        observations, rewards, dones = values
        time_outs = extras.get("time_outs") if isinstance(extras, Mapping) else None
        return Output(observations, rewards, truncated=time_outs, done=dones, **_told(extras))

    def close(self) -> None:
        if not hasattr(self.env, "close"):
            raise NotImplementedError("it has no close()")
        self.env.close()

    def _every_row(self) -> Any:
        """Before there are observations, only a `device` says that it takes tensors."""
        rows, device = np.arange(self._find("num_envs")), self._find("device")
        if self._observations is None and device is not None and "torch" in sys.modules:
            return sys.modules["torch"].as_tensor(rows, device=device)
        return like(self._observations, rows)

    def _started(self, result: Any, rows: Sequence[int] | None = None) -> Output:
        """rsl_rl leaves open what a reset returns: observations, a pair, or nothing."""
        if result is None:
            result = self.env.get_observations()
        self._observations, *rest = result if isinstance(result, tuple) else (result,)
        # The extras are one dict for the env's life, so a final observation in them is an old one.
        return Output(self._observations, infos=_told(rest and rest[-1]).get("infos"), rows=rows)

    def _find(self, name: str) -> Any:
        """Gymnasium's wrappers, which `gymnasium.make` adds, do not forward attributes."""
        found = getattr(self.env, name, None)
        return getattr(getattr(self.env, "unwrapped", None), name, None) if found is None else found


def _told(extras: Any) -> dict[str, Any]:
    return with_finals(extras) if isinstance(extras, Mapping) else {}


def _one_row(space: Any, num_envs: int) -> Any:
    """Isaac Lab's `action_space` is that of the batch, and Isaac Gym's that of one row."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _one_row(part, num_envs) for key, part in space.items()})
    if not space.shape or space.shape[0] != num_envs:
        return space
    if isinstance(space, spaces.MultiDiscrete) and (space.nvec == space.nvec[0]).all():
        return space[0]
    if isinstance(space, spaces.Box) and len(space.shape) > 1:
        return box(space.shape[1:], space.dtype, space.low[0], space.high[0])
    return space
