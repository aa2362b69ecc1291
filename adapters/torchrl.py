"""TorchRL: `SerialEnv`, `ParallelEnv`, and any other `EnvBase` with a batch dimension."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from vecspec.adapters.tensordict_env import TensorDictAdapter, top_names
from vecspec.adapters.torchrl_specs import reward_space, spaces_of_specs
from vecspec.spec import Configuration, DeclaredSpaces, Output, Seeding, Traits


def _serial(td_env_fns: Sequence[Callable[[], Any]], device: str | None = None) -> Any:
    from torchrl.envs import SerialEnv

    return SerialEnv(len(td_env_fns), td_env_fns, device=device)


def _parallel(td_env_fns: Sequence[Callable[[], Any]], device: str | None = None) -> Any:
    import torch
    from torchrl.envs import ParallelEnv

    # A spawned worker takes seconds to import torch, and a fork of this process cannot use CUDA.
    uses_cuda = str(device).startswith("cuda") or torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    start = "forkserver" if uses_cuda else "fork"
    return ParallelEnv(len(td_env_fns), td_env_fns, device=device, mp_start_method=start)


def _innermost(env: Any) -> Any:
    from torchrl.envs import TransformedEnv

    return _innermost(env.base_env) if isinstance(env, TransformedEnv) else env


class TorchRLAdapter(TensorDictAdapter):
    serves: ClassVar[tuple[str, ...]] = ("torchrl.envs.EnvBase",)
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("torchrl-serial", _serial, ("torchrl",), "torchrl"),
        Configuration("torchrl-parallel", _parallel, ("torchrl",), "torchrl"),
    )
    adds_to_input = True

    def __init__(self, env: Any, num_envs: int | None = None) -> None:
        from torchrl.envs import ParallelEnv, SerialEnv

        super().__init__(env)
        if not env.batch_size and num_envs and not env.batch_locked:
            self.lent_width = num_envs
        elif not env.batch_size:
            raise ValueError(
                f"{type(env).__name__} has no batch dimension. Return a batched env, such as "
                "SerialEnv(num_envs, make_one)"
            )
        self._has_rows = isinstance(_innermost(env), SerialEnv | ParallelEnv)
        if self._has_rows:
            self.get_attr = lambda name: list(getattr(env, name))
            self.call = lambda name, *args, **kwargs: getattr(env, name)(*args, **kwargs)

    @property
    def traits(self) -> Traits:
        from torchrl.envs import TransformedEnv
        from torchrl.envs.gym_like import GymLikeEnv

        traits, row = super().traits, _innermost(self._sample_row)
        refuses = traits.refuses
        if isinstance(row, GymLikeEnv):
            # GymWrapper recodes these on purpose: a Tuple is stacked, a Discrete is shifted to 0
            # or made one-hot, and a scalar gets a dimension.
            refuses = (*refuses, "tuple", "discrete", "scalar")
        return replace(
            traits,
            seeding=Seeding.DISTINCT if self._has_rows else None,
            seed_list=False,
            separate_seeding=True,
            refuses=refuses,
            wrapper=any(
                isinstance(e, TransformedEnv) for e in (self.tensordict_env, self._sample_row)
            ),
        )

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        if seed is not None:
            self.tensordict_env.set_seed(seed)
        return self._restart(mask, **({} if options is None else {"options": options}))

    def spaces(self) -> DeclaredSpaces:
        env = self.tensordict_env
        observation = {name: env.full_observation_spec[name] for name in self._observation_names()}
        batch_dims = 0 if self.lent_width else 1
        declared = spaces_of_specs(observation, env.full_action_spec, batch_dims)
        return replace(declared, reward=reward_space(env.full_reward_spec, batch_dims))

    def transformed(self, env: Any) -> Any:
        from torchrl.envs import StepCounter, TransformedEnv

        return TransformedEnv(env, StepCounter())

    def stateless(self, dynamics: Callable[[Any, Any], tuple[Any, Any]], width: int) -> Any:
        from tensordict.nn import TensorDictModule
        from torchrl.data import Composite, Unbounded
        from torchrl.envs import ModelBasedEnvBase

        class Stateless(ModelBasedEnvBase):  # type: ignore[misc]
            def _reset(self, tensordict: Any) -> Any:
                return self.observation_spec.zero(() if tensordict is None else tensordict.shape)

        keys = {"in_keys": ["observation", "action"], "out_keys": ["observation", "reward"]}
        env = Stateless(TensorDictModule(dynamics, **keys), batch_size=())  # type: ignore[arg-type]
        env.observation_spec = Composite(observation=Unbounded((width,)))
        env.state_spec = env.observation_spec.clone()
        env.action_spec, env.reward_spec = Unbounded((width,)), Unbounded((1,))
        return env

    @cached_property
    def _sample_row(self) -> Any:
        """A row of the kind that the batch has, built as TorchRL builds one to read its specs."""
        batch = _innermost(self.tensordict_env)
        return batch.create_env_fn[0](**batch.create_env_kwargs[0]) if self._has_rows else batch

    def _observation_names(self) -> list[str]:
        names = super()._observation_names()
        if names == ["observation"]:
            return names
        return [name for name in names if name not in self._added_names]

    @cached_property
    def _added_names(self) -> set[str]:
        """GymWrapper puts the entries of a Dict at the root, beside infos and transforms' own."""
        from torchrl.envs.gym_like import GymLikeEnv

        added: set[str] = set()
        if isinstance(row := _innermost(self._sample_row), GymLikeEnv):
            for reader in row.info_dict_reader:
                added |= set(top_names(list((reader.info_spec or {}).keys())))
        for env in (self.tensordict_env, self._sample_row) if self._has_rows else ():
            own, inner = (set(top_names(e.observation_keys)) for e in (env, _innermost(env)))
            added |= own - inner if own >= inner else set()
        return added
