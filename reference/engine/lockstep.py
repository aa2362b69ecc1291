"""Runs a command on every slice of the rows at once, with one message to each worker."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import Any

from vecspec.reference.engine.commands import Command
from vecspec.reference.engine.errors import torn_error
from vecspec.reference.engine.resources import Resources


class Lockstep:
    """`broken` is set if the conversation with a worker cannot go on."""

    def __init__(self, resources: Resources, seconds: float) -> None:
        self._resources, self._crew, self.seconds = resources, resources.crew, seconds
        self._workers = resources.crew.workers
        self._has_local = bool(resources.local.rows)
        self.slices = [(resources.local.rows, False)] * self._has_local
        self.slices += [(worker.rows, True) for worker in self._workers]
        self.unanswered = self.broken = False
        self._first, self._local_due = Command("", ()), False
        self._results: list[Any] = []

    def run(self, command: Command) -> list[Any]:
        """As `exchange`, where every slice has the same command and the caller waits."""
        if not self._workers:
            return [self._resources.run_locally(command)]
        if self.unanswered:
            self.settle()
        self.unanswered = True
        for worker in self._workers:
            worker.send(command.encoded)
        began = perf_counter()
        results = [self._resources.run_locally(command)] if self._has_local else []
        self._crew.collect(command.name, self.seconds, results, worked=perf_counter() - began)
        self.unanswered = False
        return results

    def exchange(self, kind: str, commands: Sequence[Command], until: float | None) -> list[Any]:
        """Begin `commands`, one for each slice, and wait for their results until `until`.

        With None it does not wait, and with no commands it goes on waiting. The rows in this
        process run during the wait, whatever `until` says.
        """
        if commands:
            if not self._workers and until is not None:
                return [self._resources.run_locally(commands[0])]
            if self.unanswered:
                self.settle()
            self.unanswered = True
            for worker, command in zip(self._workers, commands[self._has_local :], strict=True):
                worker.send(command.encoded)
            self._first, self._local_due, self._results = commands[0], self._has_local, []
        if until is None:
            return []
        if self._local_due:
            self._local_due = False
            self._results.append(self._resources.run_locally(self._first))
        results = self._crew.collect(self._first.name, self.seconds, self._results, until)
        self.unanswered = False
        return results

    def settle(self) -> None:
        """Wait until no worker owes an answer."""
        if not all(worker.mend() for worker in self._workers):
            self.broken = True
            raise torn_error()
        self._crew.discard_answers(self.seconds)
        self.unanswered = False
