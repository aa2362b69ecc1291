"""The object leaves of Gymnasium rows: Text, Sequence, Graph, OneOf and custom spaces."""

import copy
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from tensordict import NonTensorData, TensorDict
from torch import Tensor

from vecspec.reference.batched import objects, trees
from vecspec.reference.batched.keys import Path
from vecspec.reference.batched.layout import layout_of
from vecspec.reference.batched.objects import Objects, RowObjects, Values
from vecspec.reference.batched.schema import Schema
from vecspec.reference.engine import trees as engine_trees
from vecspec.reference.engine.gym_rows import GymRows
from vecspec.reference.engine.gym_runner import Description
from vecspec.reference.engine.leaves import ARRAY_SPACES, ObjectLeaf, leaves

_ROOTS = ("observation", "action")
# For each key of a row: the engine's path to the leaf, and its space.
_Found = dict[Path, tuple[tuple[Any, ...], spaces.Space[Any]]]


class GymnasiumObjects(Objects):
    """Takes the values from the engine, which passes them as they are, and hands actions to it."""

    def __init__(self, source: GymRows) -> None:
        self._source = source
        self._found = [_object_leaves(row) for row in source.descriptions]
        super().__init__([_row_objects(found) for found in self._found])

    @staticmethod
    def needed_by(source: GymRows) -> bool:
        groups = (*source.observations.groups, *source.actions.groups)
        return any(isinstance(leaf, ObjectLeaf) for it in groups for leaf in leaves(it.node))

    def observe(self, rows: Iterable[int], restarted: Container[int]) -> None:
        """Take the rows' new values. For one that has `restarted`, the outcome is the final one."""
        latest, final = self._source.observations.name, self._source.final_observations.name
        for row in rows:
            self.state[row] = self._read(latest, row)
            self.outcome[row] = self._read(final, row) if row in restarted else self.state[row]

    def restore(self, state: Sequence[Values]) -> None:
        super().restore(state)
        for row, values in enumerate(self.state):
            self._source.objects.update(self._keyed(self._source.observations.name, row, values))

    def actions(self, rows: Sequence[int], values: Sequence[Values]) -> engine_trees.Objects:
        name, keyed = self._source.actions.name, {}
        for row, own in zip(rows, values, strict=False):
            keyed.update(self._keyed(name, row, own))
        return keyed

    def sample(self, generator: np.random.Generator) -> list[Values]:
        """Random actions. A copy of each space draws them, so the row's own stream is spared."""
        drawn: list[Values] = []
        for row, found in zip(self.rows, self._found, strict=True):
            drawn.append([])
            for leaf in row.schema.inputs.leaves():
                space = copy.deepcopy(found[leaf.path][1])
                space.seed(int(generator.integers(2**31)))
                drawn[-1].append(_as_value(space.sample(), space))
        return drawn

    def _read(self, tree: str, row: int) -> Values:
        found, own = self._found[row], self.rows[row]
        places = (found[leaf.path] for leaf in own.schema.outcome.leaves())
        values = [_as_value(self._source.objects[tree, row, at], space) for at, space in places]
        if own.ragged:
            return objects.checked(values, own.schema.outcome, own.outcome, "result")
        return values

    def _keyed(self, tree: str, row: int, values: Values) -> engine_trees.Objects:
        schema = self.rows[row].schema
        layout = schema.inputs if tree == self._source.actions.name else schema.outcome
        return {
            (tree, row, self._found[row][leaf.path][0]): _as_native(value)
            for leaf, value in zip(layout.leaves(), values, strict=True)
        }


def _object_leaves(row: Description) -> _Found:
    found: _Found = {}
    for root, node in zip(_ROOTS, row.structure, strict=True):
        for leaf in leaves(node):
            if isinstance(leaf, ObjectLeaf):
                space = getattr(row, f"{root}_space")
                for key in leaf.path:
                    space = space[key]
                found[root, *map(str, leaf.path)] = leaf.path, space
    return found


def _row_objects(found: _Found) -> RowObjects:
    fake = TensorDict(next=TensorDict())
    for path, (_, space) in found.items():
        example: Any = NonTensorData("" if isinstance(space, spaces.Text) else None)
        if (item := _item_space(space)) is not None:
            example = torch.from_numpy(np.zeros((1, *item.shape), item.dtype))
        fake.set(path if path[0] == "action" else ("next", *path), example)
    ragged = frozenset(path for path, (_, space) in found.items() if _item_space(space) is not None)
    plain = objects.with_placeholders(fake, found)
    whole = Schema(
        layout_of(plain.get("next")),
        layout_of(trees.without(plain, {"next": None})),
        frozenset(path for path in found if path[0] == "action"),
        frozenset(),
        frozenset(),
    )
    return objects.split(whole, fake, ragged)[1]


def _item_space(space: spaces.Space[Any]) -> Any:
    """The space of each item, if the values are arrays whose length changes."""
    stacked = isinstance(space, spaces.Sequence) and space.stack
    item = getattr(space, "feature_space", None)
    return item if stacked and isinstance(item, ARRAY_SPACES) else None


def _as_value(native: Any, space: spaces.Space[Any]) -> Any:
    if (item := _item_space(space)) is not None:
        array = np.array(native)
        return torch.from_numpy(array if len(array) else np.zeros((0, *item.shape), item.dtype))
    return native if type(native) is str else NonTensorData(native)


def _as_native(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.numpy()
    return value if type(value) is str else value.data
