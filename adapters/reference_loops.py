"""The reference's loops: `Collector`, `env_loop` and, in a checkout, the PPO example."""

from __future__ import annotations

import runpy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from vecspec.adapters.torchrl_loops import transitions
from vecspec.spec import Configuration

EXAMPLE = Path(__file__).parents[1] / "examples" / "ppo_cartpole.py"


def _collector(envs: Any, value: Any, steps: int) -> Iterator[dict[str, Any]]:
    from vecspec.reference import Collector

    with Collector(envs, frames_per_batch=steps * envs.num_envs) as collector:
        yield from map(transitions, collector)


def _env_loop(envs: Any, value: Any, steps: int) -> Iterator[dict[str, Any]]:
    import torch

    from vecspec.reference import env_loop

    outputs = getattr(envs.single_action_space, "n", 0) or 2 * envs.single_action_space.shape[0]

    def model(observations: Any, state: Any) -> Any:
        return torch.zeros(envs.num_envs, outputs), value(observations)[:, None], state

    loop = env_loop(envs, model, initial_state=())
    while True:
        batch = loop.send(steps)
        future = batch["bootstrap_value"] * ~batch["next", "terminated"]
        targets = {"targets": batch["next", "reward"] + 0.99 * future, "gamma": 0.99, "lam": 0}
        yield transitions(batch) | targets | {"valid": batch.get("valid", None)}


def _ppo_example(env_fns: Any, value: Any, steps: int) -> Iterator[dict[str, Any]]:
    from vecspec.reference import BatchedEnv

    example = runpy.run_path(str(EXAMPLE))
    factors = {"gamma": example["DISCOUNT"], "lam": example["LAMBDA"]}
    for batch in example["collect"](BatchedEnv(env_fns, num_workers=0), None, value, steps):
        yield transitions(batch) | {"targets": batch["target"]} | factors


class ReferenceLoops:
    serves: ClassVar[tuple[str, ...]] = ()
    configurations: ClassVar[Sequence[Configuration]] = tuple(
        Configuration(f"reference-loop/{name}", collect, ("torch", "tensordict"), "torch")
        for name, collect in (
            ("collector", _collector),
            ("env-loop", _env_loop),
            *[("ppo-example", _ppo_example)] * EXAMPLE.is_file(),
        )
    )
