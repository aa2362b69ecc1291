"""TorchRL's loop: its collector on a `SerialEnv`, and its GAE."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

from vecspec.spec import Configuration


def transitions(batch: Any) -> dict[str, Any]:
    """A TensorDict of transitions, under the kit's names."""
    return {
        "observations": batch["observation"],
        "actions": batch["action"],
        "rewards": batch["next", "reward"],
        "next_observations": batch["next", "observation"],
        "terminated": batch["next", "terminated"],
    }


def _collect(env_fns: Any, value: Any, steps: int, shifted: bool) -> Iterator[dict[str, Any]]:
    from tensordict.nn import TensorDictModule
    from torchrl.collectors import Collector
    from torchrl.envs import GymWrapper, SerialEnv
    from torchrl.objectives.value import GAE

    envs = SerialEnv(len(env_fns), [lambda make=make: GymWrapper(make()) for make in env_fns])
    critic = TensorDictModule(lambda seen: value(seen)[..., None], ["observation"], ["state_value"])
    gae = GAE(gamma=0.99, lmbda=0.95, value_network=critic, shifted=shifted)
    collector = Collector(envs, frames_per_batch=steps * len(env_fns))
    try:
        for batch in map(gae, collector):
            targets = {"targets": batch["value_target"], "gamma": gae.gamma, "lam": gae.lmbda}
            yield transitions(batch) | targets | {"valid": batch.get("shifted_valid", None)}
    finally:
        collector.shutdown()


class TorchRLLoops:
    serves: ClassVar[tuple[str, ...]] = ()
    configurations: ClassVar[Sequence[Configuration]] = tuple(
        Configuration(
            f"torchrl-loop/{name}", partial(_collect, shifted=shifted), ("torchrl",), "torchrl"
        )
        for name, shifted in (("gae", False), ("shifted-gae", True))
    )
