"""What the engine raises, and how a row's exception crosses from a worker to the caller."""

from __future__ import annotations

import pickle
import traceback
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cloudpickle


class RowError(RuntimeError):
    """A row raised. Where Python allows, this is also an instance of what the row raised."""

    row: int | None = None

    def __str__(self) -> str:
        # Some of the classes mixed in, such as KeyError, would print the message quoted.
        return str(self.args[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return RowError, self.args, {"row": self.row}


class WorkerDied(RuntimeError):
    """A worker process ended without being asked to."""


class WorkerTimeout(TimeoutError):
    """A worker did not answer in time, and was ended."""


def name_rows(rows: range) -> str:
    """Say which rows, in words."""
    if len(rows) == 1:
        return f"row {rows[0]}"
    if len(rows) <= 8:
        return "rows " + ", ".join(map(str, rows))
    return f"rows {rows[0]} to {rows[-1]}"


@dataclass(frozen=True)
class Failure:
    """An exception as plain data, since the exception itself may not survive pickling."""

    row: int | None
    summary: str
    trace: str
    pickled_type: bytes

    @classmethod
    def capture(cls, error: BaseException, row: int, rows: range, during: str) -> Failure:
        """Describe `error`. A `row` outside `rows` means that no single row was running."""
        where = f"row {row}" if row in rows else name_rows(rows)
        said = "".join(traceback.format_exception_only(error)).strip()
        pickled_type = b""
        with suppress(Exception):
            pickled_type = cloudpickle.dumps(type(error))
        return cls(
            row if row in rows else None,
            f"{where} failed in {during}: {said}",
            "".join(traceback.format_exception(error)),
            pickled_type,
        )

    def as_error(self, original_type: type[BaseException] | None = None) -> RowError:
        """Build the error to raise. Without `original_type` the failure came from a worker."""
        message = self.summary
        if original_type is None:
            message += f"\n\nIn the worker:\n{self.trace}"
        error = RowError(message)
        # Keeps `except ValueError` around a step working, whichever process the row is in.
        with suppress(Exception):
            kind = original_type or pickle.loads(self.pickled_type)
            if issubclass(kind, RowError):  # the row is a batch itself
                kind = kind.__bases__[-1]
            if issubclass(kind, Exception) and not issubclass(kind, StopIteration):
                both: Any = type("RowError", (RowError, kind), {"__module__": __name__})
                # OSError lays its instances out in its own way, and lets no other class make them.
                error = (OSError if issubclass(kind, OSError) else both).__new__(both)
                error.args = (message,)
        error.row = self.row
        return error
