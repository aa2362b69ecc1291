"""The Arcade Learning Environment: `AtariVectorEnv`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from vecspec.adapters.gymnasium import GymnasiumAdapter
from vecspec.spec import Configuration, Output, Seeding, Traits, handed


def _make(num_envs: int, batch_size: int = 0) -> Any:
    from ale_py.vector_env import AtariVectorEnv

    return AtariVectorEnv(
        "breakout", num_envs, batch_size=batch_size, max_num_frames_per_episode=120
    )


class AleAdapter(GymnasiumAdapter):
    serves: ClassVar[tuple[str, ...]] = ("ale_py.vector_env.AtariVectorEnv",)
    configurations: ClassVar[Sequence[Configuration]] = (
        # Each row loads its game again at every construction and every seed, so two must do.
        Configuration("ale", _make, ("ale_py",), "ale", settings={"num_envs": 2}),
    )

    @property
    def traits(self) -> Traits:
        return replace(
            super().traits,
            partial_reset=True,
            seeding=Seeding.OFFSET,
            seed_list=True,
            seeds_count_in_mask=True,
            options=False,
            slow_start=True,
        )

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        return super().reset(
            handed(np.array(seed)) if isinstance(seed, list) else seed, mask, options
        )
