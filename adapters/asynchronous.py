"""`send` and `recv` for any env that returns Gymnasium's five values, read from its signatures."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from vecspec.adapters.finals import with_finals
from vecspec.spec import Output, Receive, Send

_COUNTS = ("batch_size", "count", "n", "k", "num", "num_envs", "wait_num")
_IDS = re.compile("id|ind|row")


def parameters(env: Any, method: str) -> list[str] | None:
    """`None` if its class has no such method. One that a wrapper only forwards would skip it."""
    if not callable(getattr(type(env), method, None)):
        return None
    return list(inspect.signature(getattr(env, method)).parameters)


def ids_in(infos: Any) -> Any:
    if isinstance(infos, Mapping):
        return infos.get("env_id")
    return [info["env_id"] for info in infos] if len(infos) and "env_id" in infos[0] else None


class SendsAndReceives:
    """Knows the reference's calls, EnvPool's, ALE's, and Gymnasium's `step_async`."""

    env: Any
    splits_steps = True
    """Whether a `step_async` and a `step_wait`, if it has them, are its own."""

    @cached_property
    def _calls(self) -> tuple[str, str] | None:
        sent, received = parameters(self.env, "send"), parameters(self.env, "recv")
        if sent and received is not None and ("act" in sent[0] or any(map(_IDS.search, sent[1:]))):
            return "send", "recv"
        split = "step_async", "step_wait"
        whole = all(parameters(self.env, name) is not None for name in split)
        return split if whole and self.splits_steps else None

    @cached_property
    def dialect(self) -> dict[str, Any]:
        """The traits that follow from its calls."""
        if self._calls is None:
            return {}
        send = Send.ALL if self._calls[0] != "send" else Send.ANY if self._id_name else Send.LAST
        width = getattr(self.env, "num_envs", None)
        partial = not self._count_name and (self.batch_size or 0) in range(1, width or 0)
        return {
            "send": send,
            "receive": Receive.EXACTLY if self._count_name else Receive.FIXED,
            "receive_timeout": "timeout" in self._takes(1),
            "lockstep": send is Send.ALL or (hasattr(self.env, "step") and not partial),
        }

    @property
    def batch_size(self) -> int | None:
        size = getattr(self.env, "batch_size", None)
        return size or None if isinstance(size, int) else None

    def send(self, actions: Any, rows: Any) -> None:
        assert self._calls
        ids = {self._id_name: rows} if self._id_name else {}
        getattr(self.env, self._calls[0])(actions, **ids)

    def recv(self, count: int, timeout: float | None) -> Output:
        assert self._calls
        given: dict[str, Any] = {self._count_name: count} if self._count_name else {}
        given |= {} if timeout is None else {"timeout": timeout}
        *values, infos = getattr(self.env, self._calls[1])(**given)
        return Output(*values, rows=ids_in(infos), **with_finals(infos))

    def queued_reset(self, seed: Any) -> Output:
        """EnvPool's way to begin: the first observations come back as any results do."""
        seeded = seed is not None and "seed" in (parameters(self.env, "async_reset") or ())
        self.env.async_reset(**{"seed": seed} if seeded else {})
        return self.recv(getattr(self.env, "num_envs", 1), None)

    def order_in(self, infos: Any) -> Any:
        """The ids of a reset or a step, where a pool returns some rows, or all as they came."""
        if self.dialect.get("receive") is not Receive.FIXED or (ids := ids_in(infos)) is None:
            return None
        in_order = np.array_equal(ids, range(getattr(self.env, "num_envs", 0)))
        return None if in_order else ids

    def _takes(self, call: int) -> list[str]:
        return (self._calls and parameters(self.env, self._calls[call])) or []

    @cached_property
    def _id_name(self) -> str | None:
        return next(filter(_IDS.search, self._takes(0)[1:2]), None)

    @cached_property
    def _count_name(self) -> str | None:
        return next((name for name in self._takes(1) if name in _COUNTS), None)
