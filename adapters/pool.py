"""A class of no library that has `send` and `recv`, in the shape of the reference or of EnvPool."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from vecspec.adapters.asynchronous import SendsAndReceives, ids_in, parameters
from vecspec.adapters.finals import with_finals
from vecspec.adapters.gymnasium import declared_mode
from vecspec.spec import DeclaredSpaces, Output, Seeding, Traits, handed

_CALLS = ("send()", "recv()", "reset() or async_reset()")


class PoolAdapter(SendsAndReceives):
    serves: ClassVar[tuple[str, ...]] = ()
    shapes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "a pool with send and recv": _CALLS,
        # With its spaces, it has all that a simulator has, and more.
        "a pool in the style of EnvPool": (
            *_CALLS,
            "single_observation_space or observation_space",
            "single_action_space or action_space",
        ),
    }

    def __init__(self, env: Any) -> None:
        self.env = env
        queues = not hasattr(env, "reset") or not self.dialect.get("lockstep", True)
        self._reset = "async_reset" if queues and hasattr(env, "async_reset") else "reset"
        self._options = parameters(env, self._reset) or []

    @property
    def traits(self) -> Traits:
        takes = self._options
        return Traits(
            autoreset=declared_mode(self.env),
            partial_reset=True if "env_id" in takes else None if "options" in takes else False,
            seeding=None if "seed" in takes else Seeding.NONE,
            options="options" in takes,
            **self.dialect,
        )

    def spaces(self) -> DeclaredSpaces:
        """EnvPool's `action_space` is that of one row."""
        names = ("observation_space", "action_space")
        prefix = "single_" * hasattr(self.env, "single_action_space")
        return DeclaredSpaces(*(getattr(self.env, prefix + name) for name in names))

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        if self._reset == "async_reset":
            return self.queued_reset(seed)
        given = {"seed": seed, "options": options}
        if mask is not None and "env_id" in self._options:
            given["env_id"] = handed(np.flatnonzero(mask))
        elif mask is not None:
            given["options"] = handed({**(options or {}), "reset_mask": mask})
        result = self.env.reset(**{k: v for k, v in given.items() if v is not None})
        if result is None:  # it has only queued the work
            return self.recv(self.env.num_envs, None)
        observations, infos = result[0], result[-1]
        rows = given["env_id"] if ids_in(infos) is None and "env_id" in given else None
        return Output(
            observations, infos=infos, rows=self.order_in(infos) if rows is None else rows
        )

    def step(self, actions: Any) -> Output:
        *values, infos = self.env.step(actions)
        return Output(*values, rows=self.order_in(infos), **with_finals(infos))

    def close(self) -> None:
        if not hasattr(self.env, "close"):
            raise NotImplementedError("it has no close()")
        self.env.close()
