"""Moves nested observations and actions into and out of the buffers.

The functions made here are built once for a space, so a step does no dispatch on spaces.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vecspec.reference.engine import compiled
from vecspec.reference.engine.infos import snapshot
from vecspec.reference.engine.leaves import (
    ArrayLeaf,
    Branch,
    Leaf,
    Node,
    ObjectLeaf,
    Path,
    check_branch,
    conform,
    leaves,
)
from vecspec.reference.engine.memory import Buffers, Field
from vecspec.reference.engine.pages import copier

# The values of object leaves, by the name of their tree, their row and their path.
Objects = dict[tuple[str, int, Path], Any]
Write = Callable[[Any], None]
# How a memoryview refuses a value.
_REFUSED = (TypeError, ValueError, BufferError, NotImplementedError)


@dataclass(frozen=True)
class Group:
    """Rows with one structure, whose leaves are stored as arrays of shape [rows, *leaf]."""

    rows: range
    node: Node


@dataclass(frozen=True)
class Tree:
    """One nested value for each row: a single group if the rows are alike, else a group a row.

    If it `keeps_ints`, a Discrete value that was a Python int is read back from its row as one.
    If it is `compiled`, the compiled row loop moves its usual values.
    """

    name: str
    groups: tuple[Group, ...]
    keeps_ints: bool = False
    compiled: bool = False

    @classmethod
    def of(cls, name: str, nodes: Sequence[Node]) -> Tree:
        groups = [Group(range(len(nodes)), nodes[0])]
        if any(node != nodes[0] for node in nodes):
            groups = [Group(range(row, row + 1), node) for row, node in enumerate(nodes)]
        return cls(name, tuple(groups), compiled=compiled.row_loop() == "compiled")

    @property
    def alike(self) -> bool:
        return len(self.groups) == 1

    @property
    def has_objects(self) -> bool:
        every_leaf = (leaf for group in self.groups for leaf in leaves(group.node))
        return any(isinstance(leaf, ObjectLeaf) for leaf in every_leaf)

    def group_of(self, row: int) -> Group:
        return self.groups[0 if self.alike else row]

    def field_name(self, group: Group, leaf: Leaf) -> Hashable:
        return self.name, group.rows.start, leaf.path

    def fields(self, region: str) -> Iterator[Field]:
        for group in self.groups:
            for leaf in leaves(group.node):
                if isinstance(leaf, ArrayLeaf):
                    shape = (len(group.rows), *leaf.shape)
                    name = self.field_name(group, leaf)
                    yield Field(name, shape, leaf.dtype, region)
                    if leaf.scalar and self.keeps_ints:
                        yield Field((name, int), shape, np.dtype(bool), region)

    def view(self, buffers: Buffers, rows: range, leaf: Leaf) -> NDArray[Any]:
        """View one leaf of some rows of one group."""
        group = self.group_of(rows.start)
        return buffers[self.field_name(group, leaf)][rows.start - group.rows.start :][: len(rows)]

    def row_view(self, buffers: Buffers, row: int, leaf: Leaf) -> NDArray[Any]:
        return self.view(buffers, range(row, row + 1), leaf)[0, ...]

    def int_mark(self, buffers: Buffers, row: int, leaf: ArrayLeaf) -> NDArray[Any] | None:
        """View whether one row's leaf was a Python int, if that is kept."""
        if not (leaf.scalar and self.keeps_ints):
            return None
        group = self.group_of(row)
        return buffers[self.field_name(group, leaf), int][row - group.rows.start, ...]


def plan_of(node: Node, of_leaf: Callable[[Leaf], object]) -> object:
    """A node as the compiled loop walks it: a dict for a Dict, and a list for a Tuple."""
    if not isinstance(node, Branch):
        return of_leaf(node)
    plans = {key: plan_of(child, of_leaf) for key, child in node.children.items()}
    return list(plans.values()) if node.is_tuple else plans


def leaf_place(view: NDArray[Any], mark: NDArray[Any] | None = None) -> object:
    """Where the compiled loop stores a leaf, and which values it may store there."""
    scalar_type = view.dtype.type if view.dtype.isnative and not view.ndim else None
    takes_int = scalar_type is np.int64
    return view.data, view.dtype, scalar_type, takes_int, None if mark is None else mark.data


class RowWriter:
    """Makes the function that checks one row's value and stores it. Errors call it `root`."""

    __slots__ = ("_buffers", "_in_python", "_objects", "_root", "_row", "_tree")

    def __init__(self, tree: Tree, buffers: Buffers, row: int, objects: Objects, root: str) -> None:
        self._tree, self._buffers, self._row = tree, buffers, row
        self._objects, self._root = objects, root
        self._in_python: Write | None = None

    def build(self) -> Write:
        tree, buffers, row = self._tree, self._buffers, self._row
        node = tree.group_of(row).node
        if not tree.compiled or any(isinstance(leaf, ObjectLeaf) for leaf in leaves(node)):
            return self._of(node)

        def place(leaf: Any) -> object:
            return leaf_place(tree.row_view(buffers, row, leaf), tree.int_mark(buffers, row, leaf))

        return partial(compiled.loop.store, plan_of(node, place), self)

    def __call__(self, value: Any) -> None:
        """Write a value that the compiled loop found unusual. Most rows never have one."""
        if self._in_python is None:
            self._in_python = self._of(self._tree.group_of(self._row).node)
        self._in_python(value)

    def _of(self, node: Node) -> Write:
        if isinstance(node, Branch):
            return self._branch(node)
        if isinstance(node, ObjectLeaf):
            objects, key = self._objects, (self._tree.name, self._row, node.path)
            return lambda value: objects.__setitem__(key, snapshot(value))
        view = self._tree.row_view(self._buffers, self._row, node)
        make = {0: _scalar_writer, 1: _vector_writer}.get(view.ndim, _array_writer)
        write = make(view, node, self._root)
        if (mark := self._tree.int_mark(self._buffers, self._row, node)) is None:
            return write

        def write_and_mark(value: Any) -> None:
            write(value)
            mark[()] = type(value) is int

        return write_and_mark

    def _branch(self, branch: Branch) -> Write:
        children = [(key, self._of(child)) for key, child in branch.children.items()]
        usual_type, size, root = tuple if branch.is_tuple else dict, len(children), self._root
        # Vectors are stored without a call for each, as `_vector_writer` would store them.
        vectors = {
            key: self._tree.row_view(self._buffers, self._row, child).data
            for key, child in branch.children.items()
            if isinstance(child, ArrayLeaf) and len(child.shape) == 1
        }
        quick = list(vectors.items())
        slow = [(key, write_child) for key, write_child in children if key not in vectors]

        def write(value: Any) -> None:
            nonlocal quick, slow
            if type(value) is not usual_type or len(value) != size:
                check_branch(value, branch, root)
            try:
                try:
                    for key, memory in quick:
                        memory[:] = value[key]
                except _REFUSED:
                    quick, slow = [], children
                for key, write_child in slow:
                    write_child(value[key])
            except KeyError:
                check_branch(value, branch, root)
                raise

        return write


def _scalar_writer(view: NDArray[Any], leaf: ArrayLeaf, root: str) -> Write:
    own_type, low, high = leaf.dtype.type, 0, -1
    if leaf.dtype.kind in "iu":
        low, high = int(np.iinfo(leaf.dtype).min), int(np.iinfo(leaf.dtype).max)
    write_array = _array_writer(view, leaf, root)

    def write(value: Any) -> None:
        kind = type(value)
        if kind is own_type or (kind is int and low <= value <= high):
            view[()] = value
        else:
            write_array(value)

    return write


def _vector_writer(view: NDArray[Any], leaf: ArrayLeaf, root: str) -> Write:
    # A memoryview takes only its own shape and dtype, so checks and copies in one call.
    memory = view.data

    def write(value: Any) -> None:
        try:
            memory[:] = value
            return
        except _REFUSED:
            pass
        view[...] = conform(value, leaf, root)

    return write


def _array_writer(view: NDArray[Any], leaf: ArrayLeaf, root: str) -> Write:
    ndarray, dtype, shape = np.ndarray, leaf.dtype, leaf.shape

    def write(value: Any) -> None:
        if type(value) is ndarray and value.dtype == dtype and value.shape == shape:
            view[...] = value
        else:
            view[...] = conform(value, leaf, root)

    return write


def assembler(
    tree: Tree, node: Node, reader: Callable[[Leaf], Callable[[], Any]]
) -> Callable[[], Any]:
    """Make the function that builds a nested value from the `reader` of each leaf."""
    if not isinstance(node, Branch):
        return reader(node)
    if tree.compiled:
        return partial(compiled.loop.assemble, plan_of(node, reader))
    children = [(key, assembler(tree, child, reader)) for key, child in node.children.items()]
    if node.is_tuple:
        return lambda: tuple([read() for _, read in children])
    return lambda: {key: read() for key, read in children}


def row_reader(tree: Tree, buffers: Buffers, row: int, objects: Objects) -> Callable[[], Any]:
    """Make the function that returns a copy of one row's value."""

    def reader(leaf: Leaf) -> Callable[[], Any]:
        if isinstance(leaf, ObjectLeaf):
            return lambda: snapshot(objects[tree.name, row, leaf.path])
        view = tree.row_view(buffers, row, leaf)
        mark = tree.int_mark(buffers, row, leaf)
        return (lambda: int(view) if mark else view[()]) if leaf.scalar else view.copy

    return assembler(tree, tree.group_of(row).node, reader)


def batch_reader(tree: Tree, buffers: Buffers, objects: Objects) -> Callable[[], Any]:
    """Make the function that returns a copy of the batch, in Gymnasium's batched form."""
    if not tree.alike:
        rows = [row_reader(tree, buffers, row, objects) for row in range(len(tree.groups))]
        return lambda: tuple([read() for read in rows])
    (group,) = tree.groups

    def reader(leaf: Leaf) -> Callable[[], Any]:
        if isinstance(leaf, ArrayLeaf):
            return copier(tree.view(buffers, group.rows, leaf))
        return lambda: tuple([snapshot(objects[tree.name, row, leaf.path]) for row in group.rows])

    return assembler(tree, group.node, reader)


def rows_reader(tree: Tree, buffers: Buffers, objects: Objects) -> Callable[[list[int]], Any]:
    """As `batch_reader`, for a function that is told which rows to return."""
    chosen: list[int] = []

    def reader(leaf: Leaf) -> Callable[[], Any]:
        if isinstance(leaf, ArrayLeaf):
            return partial(tree.view(buffers, tree.groups[0].rows, leaf).take, chosen, 0)
        return lambda: tuple([snapshot(objects[tree.name, row, leaf.path]) for row in chosen])

    if not tree.alike:
        return lambda rows: tuple([row_reader(tree, buffers, row, objects)() for row in rows])
    assemble = assembler(tree, tree.groups[0].node, reader)

    def read(rows: list[int]) -> Any:
        chosen[:] = rows
        return assemble()

    return read


def slice_reader(tree: Tree, buffers: Buffers, rows: range, objects: Objects) -> Callable[[], Any]:
    """Make the function that iterates over a private copy of each row's value.

    A leaf in `objects` overrides the buffers.
    """

    def splitter(node: Node, rows: range) -> Callable[[], Any]:
        if isinstance(node, Branch):
            return branch_splitter(node, rows)
        key = (tree.name, rows.start, node.path)

        def from_objects() -> list[Any]:
            return [objects[tree.name, row, node.path] for row in rows]

        if isinstance(node, ObjectLeaf):
            return from_objects
        copy = tree.view(buffers, rows, node).copy
        return lambda: from_objects() if objects and key in objects else copy()

    def branch_splitter(branch: Branch, rows: range) -> Callable[[], Any]:
        if tree.compiled:
            plan = plan_of(branch, lambda leaf: splitter(leaf, rows))
            return partial(compiled.loop.split, plan, len(rows))
        children = [(key, splitter(child, rows)) for key, child in branch.children.items()]

        def dicts() -> list[dict[Any, Any]]:
            values: list[dict[Any, Any]] = [{} for _ in rows]
            for key, split in children:
                # Not strict: running an array's iterator to its end raises, which is slow.
                for value, item in zip(values, split()):  # noqa: B905
                    value[key] = item
            return values

        return (lambda: [tuple(value.values()) for value in dicts()]) if branch.is_tuple else dicts

    if tree.alike:
        return splitter(tree.groups[0].node, rows)
    singles = [splitter(tree.groups[row].node, range(row, row + 1)) for row in rows]
    return lambda: [next(iter(split())) for split in singles]
