"""Reaching into the rows of a batch."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

from vecspec.reference.batched.rows import call_if
from vecspec.reference.engine.batch import Engine
from vecspec.reference.engine.turns import reaching


class RowAccess:
    """A name that the batch does not have is looked up on the rows."""

    _engine: Engine

    @reaching
    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each row, or read the attribute if it is not callable."""
        return tuple(chain.from_iterable(self._engine.run("call", name, args, kwargs)))

    @reaching
    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each row."""
        return tuple(chain.from_iterable(self._engine.run("get_attr", name)))

    @reaching
    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each row. A list or tuple has an item for each; else all get it."""
        self._engine.set_attr(name, values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(type(self), name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return self._look_up(name, range(self._engine.num_rows))

    @reaching
    def _look_up(self, name: str, rows: Sequence[int]) -> Any:
        """An attribute of those rows as a list, or a function that calls it if it is a method."""
        if self._engine.closed:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r} (it is closed)")
        found = list(chain.from_iterable(self._engine.run("look_up", name)))
        if not any(is_method for is_method, _ in found):
            return [found[row][1] for row in rows]

        def call(*args: Any, **kwargs: Any) -> list[Any]:
            wanted = [*map(set(rows).__contains__, range(len(found)))]
            results = self._apply(partial(call_if, name, args, kwargs), wanted)
            return [results[row] for row in rows]

        return call

    @reaching
    def _apply(self, function: Callable[..., Any], *per_row: Sequence[Any]) -> list[Any]:
        """`function(row, *items)` for each row, in the process that holds it."""
        return list(chain.from_iterable(self._engine.run("apply", function, per_row=per_row)))
