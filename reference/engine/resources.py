"""What an engine holds: the rows in this process, the workers and the shared file."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from vecspec.reference.engine.commands import Command
from vecspec.reference.engine.crew import BUSY_GRACE, Crew
from vecspec.reference.engine.errors import Failure, RowError
from vecspec.reference.engine.memory import SharedFile
from vecspec.reference.engine.options import Options
from vecspec.reference.engine.runner import NO_ROW, Runner


class Resources:
    """What must be released, kept apart from the engine so that a finalizer can hold it."""

    def __init__(self, local: Runner, options: Options) -> None:
        self._options = options
        self.local = local
        self.crew = Crew()
        self.file: SharedFile | None = None
        self.owner = os.getpid()

    def shared_file(self) -> SharedFile:
        if self.file is None:
            self.file = SharedFile.create(self._options.buffer_dir)
        return self.file

    def run_locally(self, command: Command, row: int = NO_ROW) -> Any:
        """Run a command on the rows in this process, or as `Runner.run_row` on one of them."""
        local, name = self.local, command.name
        local.cursor[0] = NO_ROW
        rows = local.rows
        try:
            if row == NO_ROW:
                return getattr(local, name)(*command.args)
            return local.run_row(row, name, command.args)
        except Exception as error:
            failure = Failure.capture(error, local.cursor[0], local.rows or rows, name)
            raise replace(failure, trace="").as_error() from error

    def release(self, grace: float = BUSY_GRACE) -> None:
        # A fork of the caller inherits the finalizer, but the workers are not its to end.
        if os.getpid() != self.owner:
            return
        try:
            self.run_locally(Command("close", ()))
        finally:
            try:
                error = self.crew.close(self._options.call_seconds, grace)
            finally:
                if self.file is not None:
                    self.file.close()
        if error is not None:
            raise error

    def release_quietly(self) -> None:
        with suppress(RowError):
            self.release()
