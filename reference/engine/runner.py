"""The part of a runner that is the same for every kind of row."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from inspect import isroutine
from typing import Any

from vecspec.reference.engine.memory import Buffers

NO_ROW = -1


class Runner:
    """Holds a slice of the rows. Each public method is a command that the engine can run.

    A command sets `cursor[0]` to the row that it is working on. The caller can read the cursor
    even when this process has crashed or hangs, which is how every error names its row.

    A command for a single row runs on a shallow copy that holds only that row, so what both must
    see is changed in place. A row is `lost` from its restart until a command has reported that.
    """

    buffers: Buffers

    def __init__(self, first_row: int, cursor: memoryview | list[int]) -> None:
        self.rows = range(first_row, first_row)
        self.cursor = cursor
        self.envs: list[Any] = []
        self.lost: set[int] = set()
        self.singles: dict[int, Runner] = {}
        self._env_fns: list[Callable[[], Any]] = []

    def each(self) -> Iterator[tuple[int, Any]]:
        """Yield each row's index in the batch and its env, moving the cursor along."""
        for row, env in zip(self.rows, self.envs, strict=True):
            self.cursor[0] = row
            yield row, env
        self.cursor[0] = NO_ROW

    def construct(self, env_fns: Sequence[Callable[[], Any]]) -> None:
        """Add a row for each constructor."""
        self._env_fns += env_fns
        for env_fn in env_fns:
            self.cursor[0] = self.rows.stop
            self.rows = range(self.rows.start, self.rows.stop + 1)
            try:
                self.envs.append(env_fn())
            except BaseException:
                self.envs.append(None)
                raise

    def run_row(self, row: int, name: str, args: tuple[Any, ...]) -> tuple[bool, Any]:
        """Run a command on one row. Returns whether a step would reach its env, and the result."""
        self.cursor[0] = row
        if name == "restart":
            self._restart(row, *args)
            return False, None
        single = self.singles.get(row)
        if single is None:
            index, single = row - self.rows.start, copy.copy(self)
            single.rows, single.envs = range(row, row + 1), [self.envs[index]]
            single.narrow(index)
            self.singles[row] = single
        return not self.between_episodes(row), getattr(single, name)(*args)

    def _restart(
        self, row: int, rebuild: bool, attributes: dict[str, Any], seed: int | None
    ) -> None:
        index = row - self.rows.start
        self.lost.add(row)
        self.singles.pop(row, None)
        if rebuild:
            failed, self.envs[index] = self.envs[index], None
            with suppress(Exception):
                failed.close()
            self.envs[index] = self._env_fns[index]()
        for name, value in attributes.items():
            _set_attribute(self.envs[index], name, value)
        self.revive(row, seed)

    def narrow(self, index: int) -> None:
        """This copy now holds only the row at `index` of the slice. Cut other lists to match."""

    def revive(self, row: int, seed: int | None) -> None:
        """Reset a row's new env, and keep its first state aside: the buffers may be unread."""

    def between_episodes(self, row: int) -> bool:
        """Whether the row's next step will do something other than step its env."""
        return row in self.lost

    def become(self, runner_type: type[Runner]) -> None:
        """Change class in place, so that whoever holds this runner holds the new one."""
        self.__class__ = runner_type

    def attach(self, plan: Any) -> None:
        """Take views of `self.buffers`, which have just been allocated."""

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Call a method of each row, or read the attribute if it is not callable."""
        results = []
        for _, env in self.each():
            found = attribute_of(env, name)
            results.append(found(*args, **kwargs) if callable(found) else found)
        return results

    def get_attr(self, name: str) -> list[Any]:
        """Read an attribute of each row, without calling it."""
        return [attribute_of(env, name) for _, env in self.each()]

    def look_up(self, name: str) -> list[tuple[bool, Any]]:
        """Whether each row's attribute is a method, and else its value."""
        return [(True, None) if isroutine(it) else (False, it) for it in self.get_attr(name)]

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        for (_, env), value in zip(self.each(), values, strict=True):
            _set_attribute(env, name, value)

    def apply(self, function: Callable[..., Any], *per_row: Sequence[Any]) -> list[Any]:
        """Return `function(env, *items)` for each row."""
        return [function(env, *items) for (_, env), *items in zip(self.each(), *per_row)]  # noqa: B905

    def close(self) -> None:
        """Close every row, then raise the first error if there was one."""
        errors = []
        for row, env in self.each():
            try:
                if hasattr(env, "close"):
                    env.close()
            except Exception as error:
                errors.append((row, error))
        self.rows, self.envs = range(self.rows.start, self.rows.start), []
        self.singles.clear()
        if errors:
            self.cursor[0], first = errors[0]
            raise first


def _set_attribute(env: Any, name: str, value: Any) -> None:
    if hasattr(type(env), "set_wrapper_attr"):
        env.set_wrapper_attr(name, value)
    else:
        setattr(env, name, value)


def attribute_of(env: Any, name: str) -> Any:
    # Asked of the type, since a TorchRL wrapper forwards unknown names to the env inside it.
    wrapped = hasattr(type(env), "get_wrapper_attr")
    return env.get_wrapper_attr(name) if wrapped else getattr(env, name)
