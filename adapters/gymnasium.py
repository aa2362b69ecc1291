"""Gymnasium: any `VectorEnv` of release 1.0 or later, wrappers included."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

from gymnasium import vector

from vecspec.spec import (
    Autoreset,
    Configuration,
    DeclaredSpaces,
    Output,
    PerRow,
    Seeding,
    Traits,
    handed,
)

# Release 1.0 has next-step autoreset only, and no masks.
HAS_MODES = hasattr(vector, "AutoresetMode")
MODES = {
    Autoreset.NEXT_STEP: "NextStep",
    Autoreset.SAME_STEP: "SameStep",
    Autoreset.DISABLED: "Disabled",
}


def _make(env_fns: Sequence[Callable[[], Any]], kind: str, mode: Autoreset, **keywords: Any) -> Any:
    if HAS_MODES:
        keywords["autoreset_mode"] = vector.AutoresetMode(MODES[mode])
    return getattr(vector, kind)(env_fns, **keywords)


def _in_each_mode(name: str, kind: str, **keywords: Any) -> list[Configuration]:
    modes = list(MODES) if HAS_MODES else [Autoreset.NEXT_STEP]
    return [
        Configuration(f"{name}{m}", partial(_make, kind=kind, mode=m, **keywords)) for m in modes
    ]


def _declared_mode(env: Any) -> Autoreset | None:
    declared = (getattr(env, "metadata", None) or {}).get("autoreset_mode")
    spelled = str(getattr(declared, "value", declared)).lower().replace("_", "").replace("-", "")
    return next((mode for mode, name in MODES.items() if name.lower() == spelled), None)


class GymnasiumAdapter:
    serves: ClassVar[tuple[str, ...]] = ("gymnasium.vector.VectorEnv",)
    configurations: ClassVar[Sequence[Configuration]] = (
        *_in_each_mode("gymnasium-sync/", "SyncVectorEnv"),
        *_in_each_mode("gymnasium-async/", "AsyncVectorEnv"),
        *_in_each_mode("gymnasium-async/pipes-", "AsyncVectorEnv", shared_memory=False)[:1],
    )

    def __init__(self, env: Any) -> None:
        self.env = env
        # Wrappers do not forward these, so their users go through `unwrapped`.
        for name in ("get_attr", "set_attr", "call"):
            method = getattr(env, name, None) or getattr(env.unwrapped, name, None)
            if method is not None:
                setattr(self, name, method)

    @property
    def traits(self) -> Traits:
        env = self.env
        stock = isinstance(env, vector.SyncVectorEnv | vector.AsyncVectorEnv)
        stock_inside = isinstance(env.unwrapped, vector.SyncVectorEnv | vector.AsyncVectorEnv)
        return Traits(
            autoreset=_declared_mode(env),
            # Only those two classes document masks, seeds and Text. Others are tried.
            partial_reset=HAS_MODES if stock or (stock_inside and not HAS_MODES) else None,
            seeding=Seeding.OFFSET if stock_inside else None,
            seed_list=stock or None,
            text=stock or None,
            lends_buffers=getattr(env.unwrapped, "copy", True) is False,
            wrapper=isinstance(env, vector.VectorWrapper),
        )

    def spaces(self) -> DeclaredSpaces:
        env = self.env
        return DeclaredSpaces(
            env.single_observation_space,
            env.single_action_space,
            env.observation_space,
            env.action_space,
        )

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        if mask is not None:
            options = handed({**(options or {}), "reset_mask": mask})
        observations, infos = self.env.reset(seed=seed, options=options)
        return Output(observations, **_split(infos))

    def step(self, actions: Any) -> Output:
        result = self.env.step(tuple(actions) if isinstance(actions, PerRow) else actions)
        observations, rewards, terminated, truncated, infos = result
        return Output(observations, rewards, terminated, truncated, **_split(infos))

    def close(self) -> None:
        self.env.close()


def _split(infos: Any) -> dict[str, Any]:
    """The final observations and infos, which Gymnasium keeps among the others."""
    if isinstance(infos, list):
        finals = PerRow(info.get("final_obs") for info in infos)
        final_infos = [info.get("final_info", {}) for info in infos]
        return {"infos": infos, "final_observations": finals, "final_infos": final_infos}
    return {
        "infos": infos,
        "final_observations": infos.get("final_obs"),
        "has_final": infos.get("_final_obs"),
        "final_infos": infos.get("final_info", {}),
        "has_final_info": infos.get("_final_info"),
    }
