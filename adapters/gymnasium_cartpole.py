"""Gymnasium's two batched CartPoles, which `make_vec` picks: one in NumPy, and one in JAX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium

from vecspec.adapters.gymnasium import GymnasiumAdapter
from vecspec.spec import Configuration


def _make(num_envs: int) -> Any:
    return gymnasium.make_vec("CartPole-v1", num_envs, vectorization_mode="vector_entry_point")


def _make_jax(num_envs: int) -> Any:
    return gymnasium.make_vec("phys2d/CartPole-v1", num_envs)


def single_env() -> Any:
    return gymnasium.make("CartPole-v1")


class CartPoleAdapter(GymnasiumAdapter):
    """Only targets: like any plain `VectorEnv`, these simulators need no code of their own."""

    serves: ClassVar[tuple[str, ...]] = ()
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("gymnasium-cartpole", _make, settings={"against": f"{__name__}:single_env"}),
        Configuration("gymnasium-jax", _make_jax, ("jax", "flax"), "gymnasium-jax"),
    )
