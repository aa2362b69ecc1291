"""The reference's Gymnasium face. It is a `VectorEnv` like any other, with claims of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from vecspec.adapters.gymnasium import MODES, GymnasiumAdapter
from vecspec.spec import Autoreset, Configuration, Seeding, Traits


def make_vector_env(env_fns: Sequence[Callable[[], Any]], mode: Autoreset, workers: bool) -> Any:
    from vecspec.reference import GymVectorEnv

    # Most clauses use three rows, and starting a worker costs more than the rest of such a check.
    count = (2 if len(env_fns) > 3 else 1) if workers else 0
    return GymVectorEnv(env_fns, num_workers=count, autoreset_mode=MODES[mode])


class GymVectorEnvAdapter(GymnasiumAdapter):
    serves = ("vecspec.reference.GymVectorEnv",)
    # The two faces share their workers, which `reference/batched-workers` checks in same-step mode.
    configurations = (
        *(
            Configuration(
                f"reference/in-process-{mode}", partial(make_vector_env, mode=mode, workers=False)
            )
            for mode in Autoreset
        ),
        Configuration(
            "reference/workers", partial(make_vector_env, mode=Autoreset.NEXT_STEP, workers=True)
        ),
    )

    @property
    def traits(self) -> Traits:
        claims: dict[str, Any] = {"partial_reset": True, "seed_list": True, "text": True}
        return replace(super().traits, seeding=Seeding.OFFSET, width_multiple=1, **claims)
