"""The `Subject` protocol: all that the kit asks of a batched env.

An adapter may rename and reshape. It never casts, copies, resets, computes a flag or catches an
error, because each of these would hide a fault.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol, TypeVar, runtime_checkable

from numpy.typing import NDArray

from vecspec.spec.traits import Traits

T = TypeVar("T")


class PerRow(list[Any]):
    """One entry for each row, where a library does not stack its values."""


@dataclass(frozen=True)
class Output:
    """What one reset or step returned: the library's own objects, under the kit's names.

    A value is stacked (arrays or tensors with the row first, nested in dicts and tuples), or is a
    `PerRow`. Leave out what the library does not return.
    """

    observations: Any
    rewards: Any = None
    terminated: Any = None
    truncated: Any = None
    done: Any = None
    _: KW_ONLY
    infos: Any = None
    """A sequence with a dict for each row, or a dict of arrays with `_key` presence masks."""
    final_observations: Any = None
    """Same-step autoreset only. In a `PerRow` or an object array, `None` stands for no value."""
    has_final: Any = None
    """Which rows the library says have a final observation, if it says so."""
    final_infos: Any = None
    """Same-step autoreset only: the infos of the ending step, in either form of `infos`."""
    has_final_info: Any = None
    agents_done: Any = None
    """The agents' own done flags, where the library has those beside the row's."""
    rows: Sequence[int] | None = None
    """The rows that this output covers, in order, if a masked reset or a receive has only some."""
    raw: Any = None
    """All that the library returned, if the fields above leave out a container it could reuse."""


class Subject(Protocol):
    """One instance of a batched env."""

    @property
    def traits(self) -> Traits: ...

    def reset(
        self,
        seed: int | list[int | None] | None,
        mask: NDArray[Any] | None,
        options: dict[str, Any] | None,
    ) -> Output:
        """Restart the rows where the boolean `mask` is set, or all of them if it is `None`."""

    def step(self, actions: Any) -> Output:
        """Advance every row. `actions` is stacked, or a `PerRow` if the rows' shapes differ."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class DeclaredSpaces:
    """Gymnasium spaces for one row and, where the library declares them, for the batch."""

    single_observation: Any
    """`None` if the library declares none."""
    single_action: Any
    observation: Any = None
    action: Any = None
    _: KW_ONLY
    reward: Any = None
    """That of one row's reward, where it may be more than one number."""


@runtime_checkable
class HasSpaces(Protocol):
    """A subject that declares its spaces. A closed one must, so that the kit can draw actions."""

    def spaces(self) -> DeclaredSpaces: ...


@runtime_checkable
class Asynchronous(Protocol):
    """A subject with the trait `send`. The rows that its reset does not return are in flight."""

    @property
    def batch_size(self) -> int | None:
        """The rows that a receive waits for, if the library decides that and says so."""

    def send(self, actions: Any, rows: NDArray[Any]) -> Output | None:
        """Begin to step these rows. It returns results only where `receive` is `with-send`."""

    def recv(self, count: int, timeout: float | None) -> Output:
        """A batch, with its ids in `rows`. A library that takes no `count` is not given it."""


@runtime_checkable
class HasAttributes(Protocol):
    """A subject that reads an attribute of each of its rows."""

    def get_attr(self, name: str) -> Sequence[Any]: ...


@runtime_checkable
class ForwardsCalls(Protocol):
    """A subject that calls a method of each of its rows."""

    def call(self, name: str, *args: Any, **kwargs: Any) -> Sequence[Any]: ...


@runtime_checkable
class SetsAttributes(Protocol):
    """A subject that writes an attribute of its rows, one value for each."""

    def set_attr(self, name: str, values: list[Any]) -> None: ...


@runtime_checkable
class SpreadsAttributes(Protocol):
    """A subject whose library takes one value for all rows or a list, and tells them apart."""

    def spread_attr(self, name: str, values: Any) -> None: ...


@runtime_checkable
class SamplesActions(Protocol):
    """A subject whose library draws random actions from the sub-envs' own action spaces."""

    def sample_actions(self) -> Sequence[Any]: ...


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


@dataclass(frozen=True)
class Recomputed:
    """A functional subject's last call, made twice more for one row with the very same objects."""

    batched: Mapping[str, Any]
    alone: Mapping[str, Any]
    """The row's results as the batch gave them, and as it does alone."""
    first: Mapping[str, Any]
    second: Mapping[str, Any]
    """Every leaf that each of the two calls returned, by its path."""
    given: Mapping[str, Any]
    left: Mapping[str, Any]
    """Every leaf of the state that was passed in, before the calls and after them."""


@runtime_checkable
class Functional(Protocol):
    """A subject whose adapter holds the state, and whose env is a pair of functions."""

    def fresh(self) -> Subject:
        """One that holds no state yet, and shares what has been compiled."""

    def recompute(self, row: int) -> Recomputed: ...


@dataclass(frozen=True)
class Configuration:
    """One subject that a built-in target stands for. Adapters list theirs in `configurations`."""

    name: str
    """`TARGET` or `TARGET/VARIANT`."""
    make: Callable[..., Any]
    requires: tuple[str, ...] = ()
    """The modules that must be installed."""
    extra: str | None = None
    """The extra of the adapter's package that installs them."""
    _: KW_ONLY
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Defaults for options that the user leaves unset, such as `max_steps` or `against`."""
    traits: Mapping[str, Any] = field(default_factory=dict)
    """What the adapter cannot tell from an instance, or the env that a loop is written for."""


watcher: ContextVar[Callable[[Any], None] | None] = ContextVar("watcher", default=None)


def handed(value: T) -> T:
    """Return `value`, and have the kit check that the library leaves it unchanged.

    For a container that the adapter builds itself, such as an options dict with the mask in it.
    """
    watch = watcher.get()
    if watch is not None:
        watch(value)
    return value
