"""Tianshou's loops: its collector on a `DummyVectorEnv`, and its two kinds of return."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

from vecspec.spec import Configuration

GAMMA = 0.99


def _gae(buffer: Any, batch: Any, indices: Any, value: Any) -> dict[str, Any]:
    from tianshou.algorithm import Algorithm

    values = value(batch.obs_next), value(batch.obs)
    returns, _ = Algorithm.compute_episodic_return(batch, buffer, indices, *values, GAMMA, 0.95)
    return {"targets": returns, "lam": 0.95}


def _n_step(buffer: Any, batch: Any, indices: Any, value: Any) -> dict[str, Any]:
    import torch
    from tianshou.algorithm import Algorithm

    def onward(buffer: Any, indices: Any) -> Any:
        return value(torch.as_tensor(buffer[indices].obs_next))

    batch = Algorithm.compute_nstep_return(batch, buffer, indices, onward, GAMMA, n_step=3)
    return {"targets": batch.returns}


def _collect(
    env_fns: Any, value: Any, steps: int, returns: Callable[..., dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    from tianshou.algorithm.algorithm_base import RandomActionPolicy
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv

    envs, size = DummyVectorEnv(env_fns), steps * len(env_fns)
    buffer = VectorReplayBuffer(size, len(envs))
    collector = Collector(RandomActionPolicy(envs.action_space[0]), envs, buffer)
    collector.reset()
    while True:
        collector.collect(n_step=size, random=True)
        batch, indices = buffer.sample(0)
        yield {
            "observations": batch.obs,
            "actions": batch.act,
            "rewards": batch.rew,
            "next_observations": batch.obs_next,
            "terminated": batch.terminated,
            "gamma": GAMMA,
            **returns(buffer, batch, indices, value),
        }
        collector.reset_buffer(keep_statistics=True)


class TianshouLoops:
    serves: ClassVar[tuple[str, ...]] = ()
    configurations: ClassVar[Sequence[Configuration]] = tuple(
        Configuration(
            f"tianshou-loop/{name}", partial(_collect, returns=how), ("tianshou",), "tianshou"
        )
        for name, how in (("gae", _gae), ("n-step", _n_step))
    )
