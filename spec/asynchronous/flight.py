"""The protocol that the `async` checks are written to. `conformance/driving/` implements it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from vecspec.spec.blame import Channel
from vecspec.spec.traits import Traits
from vecspec.spec.verdicts import Divergence


class Astray(Exception):
    """Ends a flight at its first divergence."""

    def __init__(self, divergence: Divergence, detail: str = "") -> None:
        super().__init__(divergence, detail)
        self.divergence, self.detail = divergence, detail


class Flight(Protocol):
    """An instance that has been reset, and is driven with `send` and `recv`.

    Each result is judged as it comes, against what that row does in lockstep. A probe that is sent
    an action waits at a gate. The gates open in a seeded order, and no further than a call needs.
    """

    traits: Traits
    width: int
    results: list[int]
    """How many each row has returned."""
    length: int
    """The number of results in a row that takes it past the ends of its episodes."""
    batch_size: int | None
    """The rows that a receive waits for, if the subject decides that."""

    @property
    def in_flight(self) -> list[int]:
        """The rows whose result is owed."""

    @property
    def overran(self) -> Collection[int] | None:
        """If a gate had to open because a call was overdue: the rows that had finished by then."""

    @property
    def broken(self) -> Collection[int]:
        """The probes that have raised."""

    @property
    def idle(self) -> list[int]:
        """The rows that may be sent an action."""

    @property
    def waiting(self) -> Collection[int]:
        """The probes that stand at their gates. One that runs in the caller never does."""

    def send(self, rows: Sequence[int] | None = None, overwrite: bool = False) -> None:
        """Step these rows, or all that are idle. With `overwrite`, then reuse the arguments."""

    def recv(self, count: int = 1, timeout: float | None = None) -> None:
        """Take a batch. Under a timeout, no gate opens until the call is long overdue."""

    def drain(self) -> None:
        """Take every result that the dialect lets a caller take."""

    def finish(self, count: int) -> None:
        """Let rows finish, until this many results wait to be taken."""

    def reset(self) -> None:
        """A full reset, after which no earlier result is owed."""

    def close(self) -> None: ...

    def refusal(self, call: Callable[[], object]) -> BaseException | None:
        """Make one of these calls, and return what the subject raised."""

    def misuse(self, rows: Sequence[int], actions: int | None = None) -> None:
        """A send that ought to be refused, with this many actions. No result is owed for it."""

    def step(self) -> None:
        """A step in lockstep that ought to be refused."""

    def steps_together(self) -> bool:
        """Whether this instance has a step in lockstep at all."""

    def slow_row(self) -> AbstractContextManager[None]:
        """The first probe to reach its gate stays there, while all the others go on."""

    def break_row(self, row: int) -> None:
        """This probe raises in its next step."""

    def swell(self) -> None:
        """From now on, each probe's info is more than a pipe holds."""

    def require_values(self) -> None:
        """Give the check up unless it is known what each row must return."""

    def require(self, holds: object, message: str, channel: Channel = Channel.STEPS) -> None: ...
