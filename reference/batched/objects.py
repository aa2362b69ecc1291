"""The leaves that no buffer can hold: text and other objects, and tensors whose shape changes.

They travel beside the buffers, as a list for each row. Their layouts have a placeholder for each
leaf, whose shape is its group's batch size.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeAlias

import torch
from tensordict import NonTensorData, TensorDictBase
from torch import Tensor

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import Path, covers
from vecspec.reference.batched.layout import Layout, filtered
from vecspec.reference.batched.schema import Schema, by_row, conformed, stacked_schema
from vecspec.reference.batched.streams import CPU

Values: TypeAlias = list[Any]
"""One row's value for each leaf of a layout, as `packed` gives it, or None where it has none."""


@dataclass(frozen=True)
class RowObjects:
    """The object leaves of one row, with an example of each."""

    schema: Schema
    ragged: frozenset[Path]
    outcome: Values
    inputs: Values

    def state_of(self, outcome: Values) -> Values:
        pairs = zip(self.schema.outcome.leaves(), outcome, strict=True)
        return [value for leaf, value in pairs if leaf.path not in self.schema.reward_paths]

    def outcome_of(self, state: Values) -> Values:
        """The outcome of a step that went nowhere. Its rewards are the examples, which are zero."""
        own, pairs = iter(state), zip(self.schema.outcome.leaves(), self.outcome, strict=True)
        return [it if leaf.path in self.schema.reward_paths else next(own) for leaf, it in pairs]


class Objects:
    """The latest object leaves of every row of a batch."""

    def __init__(self, rows: Sequence[RowObjects]) -> None:
        self.rows = rows
        self.ragged: frozenset[Path] = frozenset().union(*(row.ragged for row in rows))
        alike = all(row.schema == rows[0].schema for row in rows)
        self.schema = stacked_schema([row.schema for row in rows], dense=alike and not self.ragged)
        self.outcome = [row.outcome for row in rows]
        self.state = [row.state_of(row.outcome) for row in rows]

    @classmethod
    def of(cls, rows: Sequence[RowObjects]) -> "Objects | None":
        return cls(rows) if any(row.outcome or row.inputs for row in rows) else None

    def restore(self, state: Sequence[Values]) -> None:
        self.state = [[*map(packed, values)] for values in state]

    def inputs_in(self, found: Sequence[Any], layout: Layout, rows: Sequence[int]) -> list[Values]:
        """Check what was found for each leaf of `layout`, the inputs of `rows`, and split it."""
        if layout.dense:
            for leaf, value in zip(layout.leaves(), found, strict=True):
                if isinstance(value, Tensor):
                    raise TypeError(f"The input {leaf.name} is not a tensor in these rows.")
        shares = by_row(layout, found, range(len(rows)) if layout.dense else rows)
        return [
            checked(values, self.rows[row].schema.inputs, self.rows[row].inputs, "input")
            for row, values in zip(rows, shares, strict=True)
        ]


def object_paths(fake: TensorDictBase, ragged: frozenset[Path]) -> frozenset[Path]:
    """Where a fake transition has object leaves, at its root or under "next"."""
    found = (path for path, value in trees.leaves(fake) if not isinstance(value, Tensor))
    paths = (path[1:] if path[0] == "next" else path for path in found)
    return ragged.union(path for path in paths if not covers(ragged, path))


def with_placeholders(data: TensorDictBase, paths: Collection[Path]) -> TensorDictBase:
    """`data` with a tensor in place of each of these entries, also under "next"."""
    return _with_placeholders(data, {*paths, *(("next", *path) for path in paths)}, ())


def _with_placeholders(data: TensorDictBase, paths: set[Path], at: Path) -> TensorDictBase:
    if trees.is_lazy(data):
        parts = [_with_placeholders(part, paths, at) for part in data.tensordicts]
        return trees.lazy_stack(parts, data.stack_dim)
    table = trees.entries(data)
    for name, value in table.items():
        if (*at, name) in paths:
            table[name] = torch.zeros(data.batch_size, dtype=torch.bool, device=data.device)
        elif trees.is_group(value):
            table[name] = _with_placeholders(value, paths, (*at, name))
    return trees.group(table, data.batch_size, data.device)


def split(
    whole: Schema, fake: TensorDictBase, ragged: frozenset[Path]
) -> tuple[Schema, RowObjects]:
    """Divide a row's schema into what the buffers hold and the rest."""
    paths = object_paths(fake, ragged)
    paths |= {("next", *path) for path in paths}
    fixed = replace(
        whole,
        outcome=filtered(whole.outcome, lambda path: path not in paths, prune=False),
        inputs=filtered(whole.inputs, lambda path: path not in paths),
    )
    outcome, inputs = (filtered(it, paths.__contains__) for it in (whole.outcome, whole.inputs))
    return fixed, RowObjects(
        replace(whole, outcome=outcome, inputs=inputs),
        ragged,
        [packed(value) for value in outcome.gather(fake.get("next"))],
        [packed(value) for value in inputs.gather(fake)],
    )


def checked(found: Sequence[Any], layout: Layout, examples: Values, role: str) -> Values:
    """Pack one row's entries. A tensor may differ from its example only where that has size 1."""
    values = []
    for value, leaf, example in zip(found, layout.leaves(), examples, strict=True):
        if value is not None and isinstance(example, Tensor):
            shape = example.shape
            if isinstance(value, Tensor) and value.ndim == example.ndim:
                sizes = zip(shape, value.shape, strict=True)
                shape = torch.Size(seen if size == 1 else size for size, seen in sizes)
            value = conformed(value, replace(leaf, shape=shape, dtype=example.dtype), role)
        values.append(packed(value))
    return values


def packed(entry: Any) -> Any:
    """A copy of an entry on the host. Text goes bare, which is quicker and needs no pickle."""
    if type(entry) is NonTensorData and type(entry.data) is str:
        return entry.data
    return entry if entry is None or type(entry) is str else _copied(entry, CPU)


def built(layout: Layout, rows: Sequence[Values], device: torch.device) -> TensorDictBase:
    """A TensorDict of copies of the rows' values, for the layout of a batch."""
    if not layout.dense:
        return built_alone(layout, list(chain.from_iterable(rows)), device)
    columns = zip(layout.leaves(), zip(*rows, strict=True), strict=True)
    stacks = [
        trees.stack_of([_entry(value, leaf.shape[1:], device) for value in column])
        for leaf, column in columns
    ]
    return layout.build(iter(stacks), device)


def built_alone(layout: Layout, values: Values, device: torch.device) -> TensorDictBase:
    """As `built`, with one value for each leaf."""
    pairs = zip(layout.leaves(), values, strict=True)
    entries = (
        None if value is None else _entry(value, leaf.shape, device) for leaf, value in pairs
    )
    return layout.build(entries, device)


def _entry(value: Any, size: torch.Size, device: torch.device) -> Any:
    if type(value) is str:
        return NonTensorData(value, batch_size=size, device=device)
    return _copied(value, device)


def _copied(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.detach().to(device, copy=True)
    return value.to(device).clone()
