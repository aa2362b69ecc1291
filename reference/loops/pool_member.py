"""One collector of a pool, as it runs in its own process, on this machine or on Ray."""

import pickle
import random
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from tensordict import TensorDictBase

from vecspec.reference.batched.rollout import Policy
from vecspec.reference.engine.shipping import dumps, import_registry
from vecspec.reference.loops.acting import Weights
from vecspec.reference.loops.collector import Collector
from vecspec.reference.loops.env_protocol import close, require_loop_env
from vecspec.reference.loops.trajectories import TRAJ_IDS


def request(method: str, *arguments: object) -> bytes:
    """A call to a `Member`. Bytes, so that both backends carry the same values, by value."""
    return dumps((method, arguments))


class Member:
    """Answers the pool's requests, one at a time."""

    _env: Any = None
    _collector: Collector

    def answer(self, message: bytes) -> bytes:
        """The pickled pair of a traceback or None, and the result."""
        try:
            method, arguments = pickle.loads(message)
            return dumps((None, getattr(self, method)(*arguments)))
        except Exception as error:
            # As text, since the exception may not survive pickling.
            failure = f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}"
            return dumps((failure, None))

    def make_env(self, registry: list[bytes], env_fn: Callable[[], Any]) -> tuple[int, ...]:
        """Make the env, and return its batch size."""
        import_registry(registry)
        # The members share the cores. An `env_fn` that wants more threads can set them.
        torch.set_num_threads(1)
        self._env = env_fn()
        if isinstance(self._env, VectorEnv):
            return (self._env.num_envs,)
        require_loop_env(self._env)
        return tuple(self._env.batch_size)

    def start(self, index: int, size: int, policy: Policy | None, options: dict[str, Any]) -> None:
        self._index, self._size = index, size
        self._collector = Collector(self._env, policy, track_policy_version=True, **options)

    def collect(self, weights: Weights | None, version: int) -> TensorDictBase:
        if weights is not None:
            self._collector.update_policy_weights_(weights)
        self._collector.policy_version = version
        batch = next(self._collector)
        batch.set(TRAJ_IDS, batch.get(TRAJ_IDS) * self._size + self._index)
        return batch

    def set_seed(self, seed: int) -> int:
        # The process is the member's own, so the generators that a policy draws from are too.
        torch.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        unused = self._collector.set_seed(seed)
        return seed + self._collector.num_rows if unused is None else unused

    def reset(self) -> None:
        self._collector.reset()

    def state_dict(self) -> dict[str, Any]:
        return {"collector": self._collector.state_dict(), "generator": torch.get_rng_state()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._collector.load_state_dict(state_dict["collector"])
        torch.set_rng_state(state_dict["generator"])

    def shutdown(self) -> None:
        close(self._env)
