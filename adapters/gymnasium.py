"""Gymnasium: any `VectorEnv` of release 0.29 or later, wrappers included."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from gymnasium import vector

from vecspec.adapters.asynchronous import SendsAndReceives
from vecspec.adapters.finals import with_finals
from vecspec.adapters.tensors import like
from vecspec.spec import (
    Autoreset,
    Configuration,
    DeclaredSpaces,
    MaskForm,
    Output,
    PerRow,
    Seeding,
    Traits,
    handed,
)

# Releases before 1.1 have one mode of autoreset, and no masks.
HAS_MODES = hasattr(vector, "AutoresetMode")
IS_0_29 = not hasattr(vector, "VectorWrapper")
_ONLY_MODE = Autoreset.SAME_STEP if IS_0_29 else Autoreset.NEXT_STEP
_WRAPPER = getattr(vector, "VectorEnvWrapper" if IS_0_29 else "VectorWrapper")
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
    modes = list(MODES) if HAS_MODES else [_ONLY_MODE]
    return [
        Configuration(f"{name}{m}", partial(_make, kind=kind, mode=m, **keywords)) for m in modes
    ]


def declared_mode(env: Any) -> Autoreset | None:
    declared = (getattr(env, "metadata", None) or {}).get("autoreset_mode")
    spelled = str(getattr(declared, "value", declared)).lower().replace("_", "").replace("-", "")
    return next((mode for mode, name in MODES.items() if name.lower() == spelled), None)


class GymnasiumAdapter(SendsAndReceives):
    serves: ClassVar[tuple[str, ...]] = ("gymnasium.vector.VectorEnv",)
    configurations: ClassVar[Sequence[Configuration]] = (
        *_in_each_mode("gymnasium-sync/", "SyncVectorEnv"),
        *_in_each_mode("gymnasium-async/", "AsyncVectorEnv"),
        *_in_each_mode("gymnasium-async/pipes-", "AsyncVectorEnv", shared_memory=False)[:1],
    )
    api: ClassVar[str] = "gymnasium"
    """Stand-alone scripts make the calls that `reset` and `step` make here."""
    mask_form = MaskForm.ARRAY
    _observations: Any = None

    def __init__(self, env: Any) -> None:
        self.env = env
        # In release 0.29, every vector env inherits the two halves of a step.
        self.splits_steps = not IS_0_29 or isinstance(env, vector.AsyncVectorEnv)
        # Wrappers do not forward these, so their users go through `unwrapped`.
        for name in ("get_attr", "set_attr", "call"):
            method = getattr(env, name, None) or getattr(env.unwrapped, name, None)
            if method is not None:
                setattr(self, name, method)
        if (write := getattr(self, "set_attr", None)) is not None:
            self.spread_attr = write

    @property
    def traits(self) -> Traits:
        env = self.env
        stock = isinstance(env, vector.SyncVectorEnv | vector.AsyncVectorEnv)
        stock_inside = isinstance(env.unwrapped, vector.SyncVectorEnv | vector.AsyncVectorEnv)
        return Traits(
            autoreset=_ONLY_MODE if stock_inside and IS_0_29 else declared_mode(env),
            # Only those two classes document masks, seeds and Text. Others are tried.
            partial_reset=HAS_MODES if stock or (stock_inside and not HAS_MODES) else None,
            mask_form=MaskForm.ARRAY if stock_inside else None,
            seeding=Seeding.OFFSET if stock_inside else None,
            seed_list=stock or None,
            text=stock or None,
            lends_buffers=getattr(env.unwrapped, "copy", True) is False,
            wrapper=isinstance(env, _WRAPPER),
            **self.dialect,
        )

    def spaces(self) -> DeclaredSpaces:
        env = self.env
        return DeclaredSpaces(
            env.single_observation_space,
            env.single_action_space,
            env.observation_space,
            env.action_space,
            reward=getattr(env.unwrapped, "reward_space", None),
        )

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        rows, form = None, self.mask_form
        if mask is not None and form is MaskForm.INDICES:
            rows, chosen = range(self.env.num_envs), like(self._observations, np.flatnonzero(mask))
            options = handed({**(options or {}), "env_idx": chosen})
        elif mask is not None:
            chosen = like(self._observations, mask) if form is MaskForm.TENSOR else mask
            options = handed({**(options or {}), "reset_mask": chosen})
        if not self.dialect.get("lockstep", True) and hasattr(self.env, "async_reset"):
            return self.queued_reset(seed)
        self._observations, infos = self.env.reset(seed=seed, options=options)
        rows = self.order_in(infos) if rows is None else rows
        return Output(self._observations, rows=rows, **with_finals(infos))

    def step(self, actions: Any) -> Output:
        result = self.env.step(tuple(actions) if isinstance(actions, PerRow) else actions)
        observations, rewards, terminated, truncated, infos = result
        rows = self.order_in(infos)
        return Output(observations, rewards, terminated, truncated, rows=rows, **with_finals(infos))

    def close(self) -> None:
        self.env.close()
