"""TorchRL's `AsyncEnvPool`, through its two halves of `step_and_maybe_reset`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from vecspec.adapters.torchrl import TorchRLAdapter
from vecspec.spec import Configuration, Output, Receive, Seeding, Send, Traits


def _make(td_env_fns: Sequence[Callable[[], Any]]) -> Any:
    from torchrl.envs import AsyncEnvPool

    return AsyncEnvPool(td_env_fns, backend="threading")


class AsyncEnvPoolAdapter(TorchRLAdapter):
    serves = ("torchrl.envs.AsyncEnvPool",)
    configurations = (
        # The target stands for its asynchronous calls. `--trait lockstep=true` checks the rest.
        Configuration("torchrl-async", _make, ("torchrl",), "torchrl", traits={"lockstep": False}),
    )
    batch_size = None

    @property
    def traits(self) -> Traits:
        return replace(
            super().traits,
            seeding=Seeding.NONE,  # `set_seed` raises NotImplementedError
            options=False,
            send=Send.ANY,
            receive=Receive.AT_LEAST,
            receive_timeout=True,
        )

    def send(self, actions: Any, rows: Any) -> None:
        given = self._to_send(actions, rows, "env_index")
        self.tensordict_env.async_step_and_maybe_reset_send(given, rows.tolist())

    def recv(self, count: int, timeout: float | None) -> Output:
        timed = {} if timeout is None else {"timeout": timeout}
        transition, state = self.tensordict_env.async_step_and_maybe_reset_recv(count, **timed)
        return self._from_recv(transition, state, list(state["env_index"]))
