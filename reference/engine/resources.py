"""What an engine holds: the rows in this process, the workers and the shared file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vecspec.reference.engine.crew import Crew
from vecspec.reference.engine.errors import (
    Failure,
    RowError,
)
from vecspec.reference.engine.memory import SharedFile
from vecspec.reference.engine.runner import NO_ROW, Runner


class Resources:
    """What must be released, kept apart from the engine so that a finalizer can hold it."""

    def __init__(self, local: Runner, buffer_dir: str | os.PathLike[str] | None) -> None:
        self.buffer_dir = buffer_dir
        self.local = local
        self.crew = Crew()
        self.file: SharedFile | None = None
        self.owner = os.getpid()

    def shared_file(self) -> SharedFile:
        if self.file is None:
            self.file = SharedFile.create(self.buffer_dir)
        return self.file

    def run_locally(self, name: str, args: Sequence[Any]) -> Any:
        local = self.local
        local.cursor[0] = NO_ROW
        rows = local.rows
        try:
            return getattr(local, name)(*args)
        except Exception as error:
            failure = Failure.capture(error, local.cursor[0], local.rows or rows, name)
            raise failure.as_error(type(error)) from error

    def release(self, timeout: float | None) -> None:
        # A fork of the caller inherits the finalizer, but the workers are not its to end.
        if os.getpid() != self.owner:
            return
        try:
            self.run_locally("close", ())
        finally:
            try:
                error = self.crew.close(timeout)
            finally:
                if self.file is not None:
                    self.file.close()
        if error is not None:
            raise error

    def release_quietly(self, timeout: float | None) -> None:
        with suppress(RowError):
            self.release(timeout)
