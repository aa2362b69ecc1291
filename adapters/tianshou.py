"""Tianshou: any `BaseVectorEnv`, wrappers included."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Tuple

from vecspec.spec import (
    Autoreset,
    Configuration,
    DeclaredSpaces,
    Output,
    Receive,
    Seeding,
    Send,
    Traits,
    handed,
    split_rows,
)

VARIANTS = {"dummy": "DummyVectorEnv", "subproc": "SubprocVectorEnv", "shmem": "ShmemVectorEnv"}


def _make(env_fns: Sequence[Callable[[], Any]], kind: str, batch_size: int | None = None) -> Any:
    from tianshou import env

    return getattr(env, kind)(env_fns, wait_num=batch_size)


class TianshouAdapter:
    serves: ClassVar[tuple[str, ...]] = ("tianshou.env.BaseVectorEnv",)
    configurations: ClassVar[Sequence[Configuration]] = tuple(
        Configuration(f"tianshou/{name}", partial(_make, kind=kind), ("tianshou",), "tianshou")
        for name, kind in VARIANTS.items()
    )

    def __init__(self, env: Any) -> None:
        self.env = inner = env
        while hasattr(inner, "venv"):
            inner = inner.venv
        self._wraps = inner is not env
        self.batch_size: int = inner.wait_num

    @property
    def traits(self) -> Traits:
        return Traits(
            autoreset=Autoreset.DISABLED,
            partial_reset=True,
            seeding=Seeding.OFFSET,
            seed_list=True,
            separate_seeding=True,
            refuses=("tuple",),
            wrapper=self._wraps,
            lockstep=self.batch_size == len(self.env),
            send=Send.ANY if self.env.is_async else Send.NONE,
            receive=Receive.WITH_SEND if self.env.is_async else Receive.FIXED,
        )

    def spaces(self) -> DeclaredSpaces:
        # Tianshou lists each row's own space, and takes a sequence of actions.
        actions = self.env.action_space
        return DeclaredSpaces(self.env.observation_space[0], actions[0], action=Tuple(actions))

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        # `reset(seed=...)` would pass one seed to every row. `seed` is the documented way.
        if seed is not None:
            self.env.seed(seed)
        ids = None if mask is None else handed(np.flatnonzero(mask))
        observations, infos = self.env.reset(
            ids, **({} if options is None else {"options": options})
        )
        return Output(observations, infos=infos, rows=None if ids is None else ids.tolist())

    def step(self, actions: Any) -> Output:
        return self.send(actions, None)

    def send(self, actions: Any, rows: Any) -> Output:
        each = actions if isinstance(actions, np.ndarray) else handed(split_rows(actions))
        return self._stepped(self.env.step(each) if rows is None else self.env.step(each, rows))

    def recv(self, count: int, timeout: float | None) -> Output:
        return self._stepped(self.env.step(None))

    def _stepped(self, result: Any) -> Output:
        *results, infos = result
        # With `wait_num` or a timeout, rows come back in the order in which they were ready.
        order = [info["env_id"] for info in infos] if self.env.is_async else None
        observations, rewards, terminated, truncated = results
        return Output(observations, rewards, terminated, truncated, infos=infos, rows=order)

    def sample_actions(self) -> list[Any]:
        return [space.sample() for space in self.env.action_space]

    def get_attr(self, name: str) -> Any:
        return self.env.get_env_attr(name)

    def set_attr(self, name: str, values: list[Any]) -> None:
        for row, value in enumerate(values):
            self.env.set_env_attr(name, value, id=row)

    def close(self) -> None:
        self.env.close()
