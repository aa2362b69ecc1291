"""The shape of a TensorDict without its values, worked out once.

A layout turns a TensorDict into a flat list of tensors and back. The step path only moves such
lists, in the order of `leaves()`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import Path, as_key

Place: TypeAlias = tuple[str | int, ...]
"""A key, with the member's index wherever it passes through a lazy stack."""


@dataclass(frozen=True)
class Leaf:
    place: Place
    shape: torch.Size
    dtype: torch.dtype
    batch_dims: int
    """How many of the leading dimensions are its group's batch size."""

    @property
    def path(self) -> Path:
        return tuple(name for name in self.place if isinstance(name, str))

    @property
    def name(self) -> str:
        """The key for a message, with the row if each row has a leaf of its own."""
        row = self.place[0]
        return repr(as_key(self.path)) + (f" of row {row}" if isinstance(row, int) else "")

    def leaves(self) -> list["Leaf"]:
        return [self]

    def build(self, values: Iterator[Tensor | None], device: torch.device | None) -> Tensor | None:
        return next(values)

    def gather(self, data: Any) -> list[Any]:
        return [data]


@dataclass(frozen=True)
class Group:
    batch_size: torch.Size
    entries: tuple[tuple[str, "Node"], ...]
    dense: ClassVar[bool] = True

    def leaves(self) -> list[Leaf]:
        return [leaf for _, node in self.entries for leaf in node.leaves()]

    def build(self, values: Iterator[Tensor | None], device: torch.device | None) -> TensorDictBase:
        """A TensorDict of the next values. A value of None leaves its key out."""
        built = {}
        for name, node in self.entries:
            value = next(values) if type(node) is Leaf else node.build(values, device)
            if value is not None:
                built[name] = value
        return trees.group(built, self.batch_size, device)

    def gather(self, data: Any) -> list[Any]:
        """What `data` holds at each leaf, unchecked, or None."""
        if not trees.is_group(data):
            return [None] * len(self.leaves())
        if trees.is_lazy(data):
            parts = [self.gather(part) for part in data.tensordicts]
            return [_restack(column, data.stack_dim) for column in zip(*parts, strict=True)]
        table = trees.entries(data)
        return [value for name, node in self.entries for value in node.gather(table.get(name))]


@dataclass(frozen=True)
class Stack:
    """Members that differ from each other, and so are stacked lazily."""

    batch_size: torch.Size
    dim: int
    members: tuple["Layout", ...]

    @property
    def dense(self) -> bool:
        """Whether each leaf spans all rows, as it does when the stack lies within them."""
        return self.dim > 0

    def leaves(self) -> list[Leaf]:
        return [leaf for member in self.members for leaf in member.leaves()]

    def build(self, values: Iterator[Tensor | None], device: torch.device | None) -> TensorDictBase:
        return trees.lazy_stack([member.build(values, device) for member in self.members], self.dim)

    def gather(self, data: Any) -> list[Any]:
        if not trees.is_group(data):
            return [None] * len(self.leaves())
        pairs = zip(self.members, trees.members(data, self.dim, self.batch_size), strict=True)
        return [value for member, part in pairs for value in member.gather(part)]


Layout: TypeAlias = Group | Stack
Node: TypeAlias = Leaf | Group | Stack


def _restack(column: Sequence[Any], dim: int) -> Any:
    if all(isinstance(value, Tensor) and value.shape == column[0].shape for value in column):
        return torch.stack(list(column), dim)
    # Left as a list, it fails the check of whoever asked, who can say more about the key.
    return None if all(value is None for value in column) else list(column)


def layout_of(data: TensorDictBase, place: Place = ()) -> Layout:
    """The layout of `data`. Key order is not part of it."""
    if trees.is_lazy(data):
        members = tuple(layout_of(part, (*place, i)) for i, part in enumerate(data.tensordicts))
        return Stack(data.batch_size, data.stack_dim, members)
    nodes: list[tuple[str, Node]] = []
    for name, value in sorted(trees.entries(data).items()):
        if trees.is_group(value):
            nodes.append((name, layout_of(value, (*place, name))))
        elif isinstance(value, Tensor):
            nodes.append((name, Leaf((*place, name), value.shape, value.dtype, data.ndim)))
        else:
            raise TypeError(
                f"The entry {(*place, name)} is a {type(value).__name__}, but must be a tensor."
            )
    return Group(data.batch_size, tuple(nodes))


def rebuilt(
    layout: Layout, change: Callable[[Leaf], Sequence[Leaf]], *, prune: bool = True
) -> Layout:
    """`layout` with each leaf replaced by none, one or several in its group.

    A group that loses all its leaves goes. With `prune`, so does one that never had any.
    """
    if isinstance(layout, Stack):
        members = tuple(rebuilt(member, change, prune=prune) for member in layout.members)
        return replace(layout, members=members)
    nodes: dict[str, Node] = {}
    for name, node in layout.entries:
        if isinstance(node, Leaf):
            nodes.update({leaf.path[-1]: leaf for leaf in change(node)})
        elif (rest := rebuilt(node, change, prune=prune)).leaves() or not (prune or node.leaves()):
            nodes[name] = rest
    return Group(layout.batch_size, tuple(sorted(nodes.items())))


def filtered(layout: Layout, keep: Callable[[Path], bool], *, prune: bool = True) -> Layout:
    return rebuilt(layout, lambda leaf: [leaf] if keep(leaf.path) else [], prune=prune)


def batched(rows: Sequence[Layout], *, dense: bool) -> Layout:
    """The layout of a batch of rows. Only rows with equal layouts may be `dense`."""
    if dense:
        return _moved_down(rows[0], (len(rows),), ())
    members = tuple(_moved_down(layout, (), (row,)) for row, layout in enumerate(rows))
    return Stack(torch.Size((len(rows), *rows[0].batch_size)), 0, members)


def _moved_down(layout: Layout, width: tuple[int, ...], place: Place) -> Layout:
    def move(node: Node) -> Node:
        if not isinstance(node, Leaf):
            return _moved_down(node, width, place)
        shape = torch.Size((*width, *node.shape))
        return Leaf((*place, *node.place), shape, node.dtype, node.batch_dims + len(width))

    batch_size = torch.Size((*width, *layout.batch_size))
    if isinstance(layout, Group):
        return Group(batch_size, tuple((name, move(node)) for name, node in layout.entries))
    members = tuple(_moved_down(member, width, place) for member in layout.members)
    return Stack(batch_size, layout.dim + len(width), members)


def of_rows(layout: Layout, rows: Sequence[int]) -> Layout:
    """The layout of some rows of a batch."""
    size = torch.Size((len(rows), *layout.batch_size[1:]))
    if isinstance(layout, Stack):
        members = layout.members
        kept = [of_rows(it, rows) for it in members] if layout.dense else [members[i] for i in rows]
        return Stack(size, layout.dim, tuple(kept))

    def narrow(node: Node) -> Node:
        if isinstance(node, Leaf):
            return replace(node, shape=torch.Size((len(rows), *node.shape[1:])))
        return of_rows(node, rows)

    return Group(size, tuple((name, narrow(node)) for name, node in layout.entries))


def zeros(layout: Layout, device: torch.device) -> TensorDictBase:
    values = (torch.zeros(leaf.shape, dtype=leaf.dtype, device=device) for leaf in layout.leaves())
    return layout.build(values, device)
