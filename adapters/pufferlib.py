"""PufferLib 2 and 3: the vector envs, and a native `PufferEnv`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

from vecspec.adapters.spaces import as_gymnasium
from vecspec.spec import Autoreset, Configuration, DeclaredSpaces, Output, Send, Traits


def _emulated(env_fn: Callable[[], Any], **keywords: Any) -> Any:
    from pufferlib.emulation import GymnasiumPufferEnv

    return GymnasiumPufferEnv(env=env_fn(), **keywords)


def _make(env_fns: Sequence[Callable[[], Any]], backend: str, **keywords: Any) -> Any:
    from pufferlib import vector

    rows, count = [partial(_emulated, env_fn) for env_fn in env_fns], len(env_fns)
    kind = getattr(vector, backend)
    return vector.make(rows, [[]] * count, [{}] * count, kind, count, **keywords)


def _pool(env_fns: Sequence[Callable[[], Any]]) -> Any:
    """A worker for each row, of which the first half to finish come back."""
    half = max(len(env_fns) // 2, 1)
    return _make(env_fns, "Multiprocessing", batch_size=half, zero_copy=False, overwork=True)


class PufferLibAdapter:
    serves: ClassVar[tuple[str, ...]] = (
        "pufferlib.PufferEnv",
        *(f"pufferlib.vector.{name}" for name in ("Serial", "Multiprocessing", "Ray")),
    )
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration(
            "pufferlib/serial", partial(_make, backend="Serial"), ("pufferlib",), "pufferlib"
        ),
        Configuration("pufferlib/pool", _pool, ("pufferlib",), "pufferlib"),
    )

    def __init__(self, env: Any) -> None:
        self.env = env
        self.batch_size: int = getattr(env, "agents_per_batch", env.num_agents)

    @property
    def traits(self) -> Traits:
        native = not getattr(self.env, "emulated", False)
        return Traits(
            autoreset=Autoreset.SAME_STEP if native else Autoreset.NEXT_STEP,
            partial_reset=False,
            options=False,
            infos=False,  # they are a list that is not aligned with the rows
            final_observation=False,
            text=False,
            # Every observation but a Box is recoded as a flat one, on purpose.
            refuses=("dict", "tuple", "nested", "discrete"),
            lends_buffers=True,
            lockstep=self.batch_size == self.env.num_agents,
            # A native env's `recv` only hands out its buffers, and keeps no books.
            send=Send.LAST if hasattr(self.env, "flag") else Send.NONE,
        )

    def spaces(self) -> DeclaredSpaces:
        env = self.env
        singles = (env.single_observation_space, env.single_action_space)
        return DeclaredSpaces(*map(as_gymnasium, singles))

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        if mask is not None:
            raise ValueError("PufferLib has no partial reset")
        if self.batch_size < self.env.num_agents:
            self.env.async_reset(*[seed] * (seed is not None))
            return self.recv(1, None)
        return Output((self.env.reset() if seed is None else self.env.reset(seed))[0])

    def step(self, actions: Any) -> Output:
        return Output(*self.env.step(actions)[:4])

    def send(self, actions: Any, rows: Any) -> None:
        self.env.send(actions)

    def recv(self, count: int, timeout: float | None) -> Output:
        *values, _, ids, _ = self.env.recv()
        return Output(*values, rows=ids)

    def close(self) -> None:
        self.env.close()
