"""SuperSuit: its own vector envs. One in `SB3VecEnvWrapper` is served as any other `VecEnv`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

from vecspec.spec import Autoreset, Configuration, DeclaredSpaces, Output, PerRow, Traits


def _one_row(env_fn: Callable[[], Any]) -> Any:
    from supersuit import pettingzoo_env_to_vec_env_v1

    return pettingzoo_env_to_vec_env_v1(env_fn())


def _make(pz_env_fns: Sequence[Callable[[], Any]], num_cpus: int) -> Any:
    """What `concat_vec_envs_v1` builds from copies of one game. Probes need a constructor each."""
    from supersuit.vector import MakeCPUAsyncConstructor

    rows = [partial(_one_row, env_fn) for env_fn in pz_env_fns]
    example = rows[0]()
    example.close()
    construct = MakeCPUAsyncConstructor(num_cpus)
    return construct(rows, example.observation_space, example.action_space)


class SuperSuitAdapter:
    serves: ClassVar[tuple[str, ...]] = tuple(
        f"supersuit.vector.{name}"
        for name in ("ConcatVecEnv", "ProcConcatVec", "MarkovVectorEnv", "SingleVecEnv")
    )
    configurations: ClassVar[Sequence[Configuration]] = tuple(
        Configuration(
            f"supersuit/{name}",
            partial(_make, num_cpus=n),
            ("supersuit",),
            "supersuit",
            traits={"alike_rows": True},
        )
        for name, n in (("concat", 0), ("multiprocess", 2))
    )

    def __init__(self, env: Any) -> None:
        self.env = env

    @property
    def traits(self) -> Traits:
        from supersuit.vector import ProcConcatVec

        return Traits(
            autoreset=Autoreset.SAME_STEP,
            partial_reset=False,
            seed_list=False,
            integer_flags=not isinstance(self.env, ProcConcatVec),
        )

    def spaces(self) -> DeclaredSpaces:
        return DeclaredSpaces(self.env.observation_space, self.env.action_space)

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        if mask is not None:
            raise ValueError("SuperSuit has no partial reset")
        observations, infos = self.env.reset(seed=seed, options=options)
        return Output(observations, infos=infos)

    def step(self, actions: Any) -> Output:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        finals = PerRow(info.get("terminal_observation") for info in infos)
        return Output(
            observations, rewards, terminated, truncated, infos=infos, final_observations=finals
        )

    def close(self) -> None:
        self.env.close()
