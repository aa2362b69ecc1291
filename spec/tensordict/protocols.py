"""What an adapter offers, beside `Subject`, for the TensorDict clauses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class SpeaksTensorDict(Protocol):
    """A subject whose library has TorchRL's calls, so that clauses make them directly."""

    @property
    def tensordict_env(self) -> Any:
        """An env with `reset(tensordict=None)`, `step`, `step_and_maybe_reset` and `batch_size`.

        Some clauses also need `rollout`, `device`, `batch_locked` or `state_dict`.
        """


@runtime_checkable
class Transforms(Protocol):
    """A subject whose library can put transforms on an env."""

    def transformed(self, env: Any) -> Any:
        """`env`, which is one of the library's, with a transform that changes no value."""


@runtime_checkable
class HasStatelessEnv(Protocol):
    """A subject whose library has an env that keeps its whole state in the TensorDict."""

    def stateless(self, dynamics: Callable[[Any, Any], tuple[Any, Any]], width: int) -> Any:
        """Such an env, without a batch size.

        Its "observation" starts as zeros. That and its "action" are `width` floats, and
        `dynamics(observation, action)` gives the next observation and the reward.
        """
