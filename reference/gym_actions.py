"""Checks a batch of Gymnasium actions and stores it for the runners."""

from __future__ import annotations

from collections.abc import Sized
from functools import partial
from typing import Any, Protocol

import numpy as np

from vecspec.reference.engine import compiled
from vecspec.reference.engine.infos import snapshot
from vecspec.reference.engine.leaves import (
    ArrayLeaf,
    Branch,
    Node,
    ObjectLeaf,
    as_numbers,
    cast_exactly,
    check_branch,
    name_leaf,
)
from vecspec.reference.engine.memory import Buffers
from vecspec.reference.engine.trees import Objects, Tree, leaf_place, plan_of


class Store(Protocol):
    def __call__(self, value: Any, objects: Objects, rows: list[int] | None = None, /) -> None:
        """Store the actions of `rows`, or of all: in the buffers, or else in `objects`."""


class NotABatch(TypeError, ValueError):
    """A single value stands where one for each row belongs. Gymnasium raises a TypeError."""


def action_store(tree: Tree, buffers: Buffers) -> Store:
    """Make the function that stores a batch of actions, or raises without stepping any row."""
    if tree.alike:
        (group,) = tree.groups
        store = _Stores(tree, buffers, group.rows, "actions", batched=True).of(group.node)
        if tree.compiled and isinstance(group.node, Branch) and not tree.has_objects:
            plan = plan_of(
                group.node, lambda leaf: leaf_place(tree.view(buffers, group.rows, leaf))
            )
            return partial(_store_nested, plan, store)
        return store
    stores = [
        _Stores(tree, buffers, group.rows, f"actions[{row}]", batched=False).of(group.node)
        for row, group in enumerate(tree.groups)
    ]

    def store_rows(actions: Any, objects: Objects, rows: list[int] | None = None) -> None:
        chosen = stores if rows is None else [stores[row] for row in rows]
        check_length(actions, len(chosen), "actions")
        for store, action in zip(chosen, actions, strict=True):
            store(action, objects)

    return store_rows


def _store_nested(
    plan: object, in_python: Store, value: Any, objects: Objects, rows: list[int] | None = None
) -> None:
    if rows is not None or compiled.loop.store(plan, lambda unusual: True, value):
        in_python(value, objects, rows)


class _Stores:
    """Builds the stores of one group of rows. Unless `batched`, values lack the row dimension."""

    def __init__(
        self, tree: Tree, buffers: Buffers, rows: range, root: str, *, batched: bool
    ) -> None:
        self.tree, self.buffers, self.rows = tree, buffers, rows
        self.root, self.batched = root, batched

    def of(self, node: Node) -> Store:
        if isinstance(node, Branch):
            return self._branch(node)
        return self._array(node) if isinstance(node, ArrayLeaf) else self._objects(node)

    def _branch(self, branch: Branch) -> Store:
        children = [(key, self.of(child)) for key, child in branch.children.items()]
        keys, root = branch.children.keys(), self.root

        def store_branch(value: Any, objects: Objects, rows: list[int] | None = None) -> None:
            if branch.is_tuple or type(value) is not dict or value.keys() != keys:
                check_branch(value, branch, root)
            for key, store in children:
                store(value[key], objects, rows)

        return store_branch

    def _objects(self, leaf: ArrayLeaf | ObjectLeaf) -> Store:
        def store_objects(value: Any, objects: Objects, rows: list[int] | None = None) -> None:
            values = value if self.batched else [value]
            chosen = self.rows if rows is None else rows
            check_length(values, len(chosen), name_leaf(self.root, leaf.path))
            for row, item in zip(chosen, values, strict=True):
                objects[self.tree.name, row, leaf.path] = snapshot(item)

        return store_objects

    def _array(self, leaf: ArrayLeaf) -> Store:
        view = self.tree.view(self.buffers, self.rows, leaf)
        view = view if self.batched else view[0, ...]
        whole, dtype, name = view.shape, leaf.dtype, name_leaf(self.root, leaf.path)
        store_objects, ndarray = self._objects(leaf), np.ndarray

        def store_array(value: Any, objects: Objects, rows: list[int] | None = None) -> None:
            where: Any = ... if rows is None else rows
            shape = whole if rows is None else (len(rows), *leaf.shape)
            if type(value) is ndarray and value.dtype == dtype and value.shape == shape:
                view[where] = value
                return
            if self.batched:
                check_length(value, shape[0], name)
            array = as_numbers(value, shape, name)
            exact = array if array.dtype == dtype else cast_exactly(array, dtype)
            if exact is not None and (dtype.kind != "f" or array.itemsize <= dtype.itemsize):
                view[where] = exact
            elif dtype.kind != "f":
                raise ValueError(f"{name} has values that its space's {dtype} cannot hold: {array}")
            elif array.dtype.kind == "f":
                # Rounding wider floats would change the trajectory that SyncVectorEnv gives.
                store_objects(array, objects, rows)
            else:
                view[where] = array

        return store_array


def check_length(values: Any, num_rows: int, name: str) -> None:
    if not isinstance(values, Sized) or getattr(values, "ndim", None) == 0:
        raise NotABatch(f"{name} is {values!r:.80}, but there are {num_rows} rows: give one each")
    if isinstance(values, str | dict):
        raise ValueError(f"{name} is a {type(values).__name__}; give one for each of the rows")
    if len(values) != num_rows:
        raise ValueError(f"{name} has length {len(values)}, but there are {num_rows} rows")
