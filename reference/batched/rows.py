"""What `BatchedEnv` needs from its rows, whichever kind they are. Workers import this too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import gymnasium

from vecspec.reference.engine.runner import attribute_of

if TYPE_CHECKING:
    import torch
    from numpy.typing import NDArray
    from torch import Tensor

    from vecspec.reference.batched.done_groups import Masks
    from vecspec.reference.batched.objects import Objects, Values
    from vecspec.reference.batched.schema import Schema

GYMNASIUM, TENSORDICT = "Gymnasium", "TensorDict"
_TENSORDICT_METHODS = ("fake_tensordict", "reset", "step", "set_seed", "rand_action")


class ResetKeywords(dict[str, Any]):
    """In place of options: keywords for the `reset` of each TensorDict row, as TorchRL has them."""


class Given(NamedTuple):
    """What the caller has handed to the rows."""

    marks: Sequence[bool]
    """For each input, whether its buffer is filled."""
    objects: Sequence[Values]
    """The inputs of each row that are objects. Empty if the rows have no object leaves."""


@dataclass(frozen=True)
class ResetRequest:
    masks: Sequence[Masks | None]
    """The masks of each row. None restarts all of it."""
    seeds: Sequence[int | None]
    options: Sequence[dict[str, Any] | None]
    given: Given
    every_row: bool


class Rows(Protocol):
    """The caller's side of the rows.

    Lists of buffers follow the leaves of the schema's layouts. Each list is made once, and kept.
    """

    schema: Schema
    devices: list[torch.device]
    """The device of each row."""
    buffer_device: torch.device
    inputs: list[Tensor]
    state: list[Tensor]
    """Where every row is now. A reset and a step both leave it up to date."""
    ended: bool
    """Whether any of the rows ended that the last `step` or `recv` returned."""
    failed: NDArray[Any] | None
    """If rows are rebuilt after a failure: for each, whether its last step reports that."""

    @property
    def objects(self) -> Objects | None:
        """The leaves that are not in the buffers, if there are any."""

    def reset(self, request: ResetRequest) -> None: ...

    def step(self, given: Given, *, autoreset: bool) -> list[Tensor]:
        """Step, and return the buffers that hold the outcome."""

    def send(self, rows: list[int], given: Given, *, autoreset: bool) -> None:
        """Begin to step `rows`, which `given` is about."""

    def recv(self, *wanted: Any) -> tuple[list[int], list[Tensor]]:
        """As `Engine.recv`. Return the rows, and the buffers that hold their outcome."""

    def sample(self) -> tuple[list[Tensor], Sequence[Values]]:
        """Random actions, valid until the next call, and those of each row that are objects."""

    def set_seeds(self, seeds: Sequence[int | None]) -> None: ...

    def save(self) -> list[Any]:
        """The state of each row."""

    def load(self, saved: Sequence[Any], *, running: bool) -> list[list[str]]:
        """Restore each row, and return how its settings differ from the saved row's.

        If the rows were `running`, they may then be stepped.
        """


def kind_of(env: object) -> str:
    """Which kind of row `env` is."""
    if isinstance(env, gymnasium.Env):
        return GYMNASIUM
    missing = [name for name in _TENSORDICT_METHODS if not hasattr(env, name)]
    if not missing:
        return TENSORDICT
    if isinstance(getattr(env, "observation_space", None), gymnasium.Space):
        return GYMNASIUM
    raise TypeError(
        f"the constructor returned {env!r:.80}, which is not a Gymnasium env, and lacks "
        f"{', '.join(missing)} to be a TensorDict env"
    )


def call_if(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any], env: Any, wanted: bool
) -> Any:
    """Call a method of a row, if it is one of those that are wanted."""
    return attribute_of(env, name)(*args, **kwargs) if wanted else None


def selects_any(masks: Masks | None) -> bool:
    """Whether a row's masks ask for a reset. Empty ones do, having nothing to spare."""
    return masks is None or any(
        mask is not None and (not mask.numel() or bool(mask.any())) for mask in masks
    )


def selected_rows(each: Sequence[Masks | None]) -> list[int]:
    return [row for row, masks in enumerate(each) if selects_any(masks)]
