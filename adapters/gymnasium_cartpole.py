"""Gymnasium's `CartPoleVectorEnv`, the batched simulator that `make_vec("CartPole-v1")` picks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium

from vecspec.adapters.gymnasium import GymnasiumAdapter
from vecspec.spec import Configuration


def _make(num_envs: int) -> Any:
    return gymnasium.make_vec("CartPole-v1", num_envs, vectorization_mode="vector_entry_point")


def single_env() -> Any:
    return gymnasium.make("CartPole-v1")


class CartPoleAdapter(GymnasiumAdapter):
    """Only a target: like any plain `VectorEnv`, the simulator needs no code of its own."""

    serves: ClassVar[tuple[str, ...]] = ()
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("gymnasium-cartpole", _make, settings={"against": f"{__name__}:single_env"}),
    )
