"""A small vector env whose API is not Gymnasium's. It takes array spaces only."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np


class Frame(NamedTuple):
    observations: Any
    rewards: Any
    terminated: Any
    truncated: Any
    last: list[Any]
    """The final observation of each row that ended, and None for the others."""


class TinyVec:
    def __init__(self, env_fns: Sequence[Callable[[], Any]]) -> None:
        self.envs = [make() for make in env_fns]
        if len({(repr(env.observation_space), repr(env.action_space)) for env in self.envs}) > 1:
            raise ValueError("all rows need the same spaces")
        self.dtype = self.envs[0].observation_space.dtype

    def start(self, seed: int | None = None) -> Any:
        seeds = [None if seed is None else seed + row for row in range(len(self.envs))]
        rows = [env.reset(seed=one)[0] for env, one in zip(self.envs, seeds, strict=True)]
        return np.array(rows, self.dtype)

    def advance(self, actions: Any) -> Frame:
        if len(actions) != len(self.envs):
            raise ValueError(f"{len(actions)} actions for {len(self.envs)} rows")
        rows, last = [], []
        for env, action in zip(self.envs, actions, strict=True):
            observation, reward, terminated, truncated, _ = env.step(action)
            last.append(np.array(observation, self.dtype) if terminated or truncated else None)
            if terminated or truncated:
                observation, _ = env.reset()
            rows.append((observation, reward, terminated, truncated))
        observations, *others = zip(*rows, strict=True)
        return Frame(np.array(observations, self.dtype), *map(np.array, others), last=last)

    def stop(self) -> None:
        with ExitStack() as closing:  # it goes on after an error
            for env in self.envs:
                closing.callback(env.close)
