"""What the engine raises, and how a row's exception crosses from a worker to the caller."""

from __future__ import annotations

import multiprocessing
import pickle
import traceback
from contextlib import suppress
from dataclasses import dataclass
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

import cloudpickle
from gymnasium.error import ClosedEnvironmentError


class RowError(RuntimeError):
    """A row raised. Where Python allows, this is also an instance of what the row raised."""

    row: int | None = None

    def __str__(self) -> str:
        # Some of the classes mixed in, such as KeyError, would print the message quoted.
        return str(self.args[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return Failure.as_error, (Failure(self.row, str(self), "", *_kind_and_attributes(self)),)


class WorkerDied(RuntimeError):
    """A worker process ended without being asked to."""


class WorkerTimeout(TimeoutError):
    """A worker did not answer in time, and was ended."""


class WaitTimeout(multiprocessing.TimeoutError, TimeoutError):
    """The caller stopped waiting. The rows go on, and nothing is lost."""


def closed_error() -> Exception:
    return ClosedEnvironmentError("the env is closed; build a new one")


def torn_error() -> Exception:
    return RuntimeError(
        "an earlier call was interrupted in the middle of a message to a worker. Close the env and "
        "build a new one"
    )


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
    kind: type[BaseException] | None
    attributes: dict[str, Any]

    @classmethod
    def capture(cls, error: BaseException, row: int, rows: range, during: str) -> Failure:
        """Describe `error`. A `row` outside `rows` means that no single row was running."""
        where = f"row {row}" if row in rows else name_rows(rows)
        said = "".join(traceback.format_exception_only(error)).strip()
        return cls(
            row if row in rows else None,
            f"{where} failed in {during}: {said}",
            "".join(traceback.format_exception(error)),
            *_kind_and_attributes(error),
        )

    def as_error(self) -> RowError:
        message = self.summary + (f"\n\nIn the worker:\n{self.trace}" if self.trace else "")
        error, kind = RowError(message), self.kind
        # Keeps `except ValueError` around a step working, whichever process the row is in.
        if kind and issubclass(kind, Exception) and not issubclass(kind, StopIteration):
            with suppress(Exception):
                both: Any = type("RowError", (RowError, kind), {"__module__": __name__})
                # OSError lays its instances out in its own way, and lets no other class make them.
                error = (OSError if issubclass(kind, OSError) else both).__new__(both)
                error.args = (message,)
        for name, value in {**self.attributes, "row": self.row}.items():
            with suppress(AttributeError, TypeError):  # read-only
                object.__setattr__(error, name, value)
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        """Each part is pickled alone, so that one which cannot cross takes no other with it."""
        parts = {}
        for name, value in [(None, self.kind), *self.attributes.items()]:
            # What lacked an attribute is often the whole env.
            if not (name == "obj" and self.kind and issubclass(self.kind, AttributeError)):
                with suppress(Exception):
                    parts[name] = cloudpickle.dumps(value)
        return _unpickled, (self.row, self.summary, self.trace, parts)


def _unpickled(row: int | None, summary: str, trace: str, parts: dict[Any, bytes]) -> Failure:
    loaded = {}
    for name, pickled in parts.items():
        with suppress(Exception):
            loaded[name] = pickle.loads(pickled)
    return Failure(row, summary, trace, loaded.pop(None, None), loaded)


def _kind_and_attributes(error: BaseException) -> tuple[type[BaseException], dict[str, Any]]:
    """Built-in exceptions and those with slots keep their attributes outside their dict."""
    kind = type(error)
    names = [
        name
        for base in kind.__mro__
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType | GetSetDescriptorType)
    ]
    attributes = {
        name: getattr(error, name)
        for name in [*names, *vars(error)]
        if not name.startswith("__") and name != "args" and hasattr(error, name)
    }
    # A row that is a batch itself raises a mixture.
    return kind.__bases__[-1] if issubclass(kind, RowError) else kind, attributes
