"""The reference's Stable-Baselines3 face. It is a `VecEnv` like any other, which refuses less."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from vecspec.adapters.reference import make_vector_env
from vecspec.adapters.sb3 import Sb3Adapter
from vecspec.spec import Autoreset, Configuration, Traits


def _make(env_fns: Sequence[Callable[[], Any]]) -> Any:
    with ExitStack() as on_refusal:
        env = on_refusal.enter_context(make_vector_env(env_fns, Autoreset.NEXT_STEP, workers=False))
        face = env.as_sb3()
        on_refusal.pop_all()
    return face


class Sb3VecEnvAdapter(Sb3Adapter):
    serves = ("vecspec.reference.sb3_vec_env.Sb3VecEnv",)
    # The face shares its workers with the others, whose configurations check them.
    configurations = (Configuration("reference/sb3", _make, ("stable_baselines3",), "sb3"),)

    @property
    def traits(self) -> Traits:
        return replace(super().traits, refuses=(), text=True, width_multiple=1)
