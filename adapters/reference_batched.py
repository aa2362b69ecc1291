"""The reference's TensorDict face."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from gymnasium import spaces

from vecspec.adapters.spaces import box
from vecspec.adapters.tensordict_env import TensorDictAdapter
from vecspec.adapters.torchrl_specs import spaces_of_specs
from vecspec.spec import Configuration, DeclaredSpaces, Output, Receive, Rows, Seeding, Send, Traits

_Makers = Sequence[Callable[[], Any]]


def _in_process(td_env_fns: _Makers, device: str | None = None) -> Any:
    from vecspec.reference import BatchedEnv

    return BatchedEnv(td_env_fns, num_workers=0, device=device)


def _on_both_kinds(
    env_fns: _Makers, device: str | None = None, *, workers: tuple[int, int], mapped: bool = False
) -> Any:
    """`workers` is their number for up to three rows, and for more.

    Most clauses use three rows, and starting a worker costs more than the rest of such a check.
    """
    import torch

    from vecspec.reference import BatchedEnv

    count, folder = workers[len(env_fns) > 3], tempfile.gettempdir() if mapped else None
    # A fork need not import torch again, but cannot use CUDA. The mapped batch has fresh workers.
    forks = not mapped and sys.platform == "linux" and not torch.cuda.is_available()
    context = "fork" if forks else None
    env = BatchedEnv(env_fns, num_workers=count, device=device, buffer_dir=folder, context=context)
    return BatchedEnvAdapter(env, Rows.BOTH)


def _holding(example: Any) -> spaces.Space[Any]:
    """The space of all values with the shapes and dtypes of this one."""
    if isinstance(example, dict):
        return spaces.Dict({name: _holding(part) for name, part in example.items()})
    if isinstance(example, tuple):
        return spaces.Tuple(map(_holding, example))
    return box(tuple(example.shape), example.numpy().dtype)


class BatchedEnvAdapter(TensorDictAdapter):
    serves: ClassVar[tuple[str, ...]] = tuple(
        f"vecspec.reference.{name}" for name in ("BatchedEnv", "TransformedEnv", "ModelEnv")
    )
    # A worker with TensorDict rows takes seconds to import torch, so the configurations with
    # workers get such rows only where a witness needs them.
    configurations: ClassVar[Sequence[Configuration]] = tuple(
        Configuration(f"reference/batched-{name}", make, ("torch", "tensordict"), "torch")
        for name, make in (
            ("in-process", _in_process),
            ("workers", partial(_on_both_kinds, workers=(1, 2))),
            ("memory-mapped", partial(_on_both_kinds, workers=(0, 1), mapped=True)),
        )
    )

    batch_size = None

    def __init__(self, env: Any, rows: Rows = Rows.GYMNASIUM) -> None:
        super().__init__(env)
        self._rows = rows
        for name in ("get_attr", "set_attr", "call"):
            if (method := getattr(env, name, None)) is not None:
                setattr(self, name, method)

    @property
    def traits(self) -> Traits:
        from vecspec.reference import TransformedEnv

        has_rows = hasattr(self, "get_attr")
        traits = super().traits
        if hasattr(type(self.tensordict_env), "send"):
            traits = replace(traits, send=Send.ANY, receive=Receive.EXACTLY, receive_timeout=True)
        return replace(
            traits,
            seeding=Seeding.OFFSET if has_rows else Seeding.SHARED,
            seed_list=has_rows,
            options=has_rows,
            width_multiple=1,
            wrapper=isinstance(self.tensordict_env, TransformedEnv),
            rows=self._rows,
        )

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        return self._restart(mask, seed=seed, options=options)

    def send(self, actions: Any, rows: Any) -> None:
        self.tensordict_env.send(self._to_send(actions, rows, "env_id"), rows)

    def recv(self, count: int, timeout: float | None) -> Output:
        transition, state = self.tensordict_env.recv(count, timeout)
        return self._from_recv(transition, state, state.get("env_id"))

    def spaces(self) -> DeclaredSpaces:
        """Those of the first row, since the batch itself declares only shapes and dtypes."""
        env = self.tensordict_env
        if hasattr(env, "full_action_spec"):
            spec = env.full_observation_spec[0]
            observation = {name: spec[name] for name in self._observation_names()}
            return spaces_of_specs(observation, env.full_action_spec[0], 0)
        action = env.get_attr("action_space")[0] if hasattr(self, "get_attr") else env.action_space
        if env is getattr(env, "base_env", env) and hasattr(env, "observation_space"):
            return DeclaredSpaces(env.observation_space[0], action)
        return DeclaredSpaces(_holding(self._observe(env.fake_tensordict().cpu()[0])), action)

    def transformed(self, env: Any) -> Any:
        from vecspec.reference import StepCounter, TransformedEnv

        return TransformedEnv(env, StepCounter())

    def stateless(self, dynamics: Callable[[Any, Any], tuple[Any, Any]], width: int) -> Any:
        import torch
        from tensordict import TensorDict

        from vecspec.reference import ModelEnv

        def model(state: Any) -> Any:
            observation, reward = dynamics(state["observation"], state["action"])
            return TensorDict({"observation": observation, "reward": reward}, state.batch_size)

        def start(size: Any, generator: Any) -> Any:
            return TensorDict({"observation": torch.zeros(*size, width)}, size)

        return ModelEnv(model, start, action_space=spaces.Box(-1, 1, (width,)))
