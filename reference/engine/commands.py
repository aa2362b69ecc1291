"""What the caller asks of a runner."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vecspec.reference.engine.shipping import dumps

# What a command does to its rows, by the name of the call that a user knows it as.
CALL, RESET, STEP = "call", "reset", "step"


@dataclass(frozen=True, slots=True)
class Command:
    """A runner's method with its arguments. One that is `encoded` can go to a worker."""

    name: str
    args: tuple[Any, ...]
    encoded: bytes = b""

    @classmethod
    def of(cls, name: str, *args: Any) -> Command:
        """Encode once what may be run many times."""
        return cls(name, args, dumps((name, args), share=True))


def for_slices(
    name: str,
    args: tuple[Any, ...],
    per_row: Sequence[Sequence[Any]],
    slices: Sequence[tuple[range, bool]],
) -> list[Command]:
    """A command for each slice of the items in `per_row`, encoded if the slice is in a worker.

    All are encoded before any is sent, so that a failure advances no row.
    """
    commands = []
    for rows, remote in slices:
        own = (*args, *(items[rows.start : rows.stop] for items in per_row))
        try:
            commands.append(Command.of(name, *own) if remote else Command(name, own))
        except Exception as error:
            raise TypeError(
                f"the arguments of {name} cannot be sent to a worker ({error}). "
                "Pass values that can be pickled, or num_workers=0"
            ) from error
    return commands
