"""Takes the usual state in one pass: plain TensorDicts on the host, and actions that fit exactly.

It raises nothing and converts nothing. It declines any other state, which `Inputs` then takes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor, from_numpy

from vecspec.reference.batched import trees
from vecspec.reference.batched.host_copies import HostCopies
from vecspec.reference.batched.keys import KeyTree
from vecspec.reference.batched.layout import Group, Leaf, Node
from vecspec.reference.batched.rows import Given, Rows
from vecspec.reference.batched.streams import CPU

Taken: TypeAlias = tuple[TensorDictBase, TensorDictBase | None, Given]
"""The root of the transition, what the next state keeps of it, and what the rows were given."""

# The roles of an entry that the step replaces, and of a reset mask.
_REPLACED, _MASK = object(), object()


class _Unusual(Exception):
    pass


@dataclass(frozen=True, slots=True)
class _Action:
    buffer: Tensor
    shape: torch.Size
    dtype: torch.dtype
    copy: Callable[[], Any]


@dataclass(frozen=True, slots=True)
class _Level:
    """What is known of one group. An entry that has no role is the caller's own."""

    roles: dict[str, Any]
    needed: frozenset[str] = frozenset()
    """The entries that are actions or hold some."""
    batch_size: torch.Size | None = None


_UNKNOWN = _Level({})


class UsualInputs:
    def __init__(self, level: _Level, given: Given) -> None:
        self._level, self._given = level, given

    @classmethod
    def of(cls, rows: Rows, replaced: KeyTree, masks: KeyTree) -> "UsualInputs | None":
        """None unless the rows are alike, and take only actions that lie in host buffers."""
        schema = rows.schema
        if rows.objects or not all(schema.is_action) or rows.buffer_device != CPU:
            return None
        if (copies := HostCopies.of(rows.inputs)) is None:
            return None
        pairs = zip(rows.inputs, copies.copiers, strict=True)
        actions = (_Action(buffer, buffer.shape, buffer.dtype, copy) for buffer, copy in pairs)
        try:
            level = _level_of(schema.inputs, actions, replaced, masks)
        except _Unusual:
            return None
        return cls(level, Given(schema.is_action, ()))

    def take(self, data: TensorDictBase) -> Taken | None:
        """Fill the rows' inputs. If it returns None, it may have filled some of them."""
        if type(data) is not TensorDict:
            return None
        try:
            root, kept = _taken(data, self._level)
        except _Unusual:
            return None
        return root, kept, self._given


def _level_of(
    inputs: Node | None, actions: Iterator[_Action], replaced: KeyTree, masks: KeyTree
) -> _Level:
    if inputs is not None and not isinstance(inputs, Group):
        raise _Unusual
    own = dict(inputs.entries) if inputs else {}
    roles: dict[str, Any] = {}
    for name in dict.fromkeys([*own, *replaced]):
        node, below = own.get(name), replaced.get(name)
        if isinstance(node, Leaf):
            roles[name] = next(actions)
        elif below is not None:
            roles[name] = _level_of(node, actions, below, masks.get(name) or {})
        elif node is None:
            roles[name] = _MASK if name in masks else _REPLACED
        else:
            raise _Unusual
    return _Level(roles, frozenset(own), inputs.batch_size if inputs else None)


def _taken(data: TensorDictBase, level: _Level) -> tuple[TensorDictBase, TensorDictBase | None]:
    """A copy of the structure with copies of the actions, and one of just the caller's entries."""
    roles, size = level.roles, data.batch_size
    root: dict[Any, Any] = {}
    kept: dict[Any, Any] = {}
    for name, value in data.items():
        role = roles.get(name)
        if type(value) is Tensor and value.is_cpu:
            if role is _REPLACED:
                root[name] = value
            elif role is None:
                root[name] = kept[name] = value
            elif (
                type(role) is _Action
                and value.dtype is role.dtype
                and value.shape == role.shape
                and not value.requires_grad
            ):
                # Not through `value.numpy()`, after which the caller could not resize `value`.
                role.buffer.copy_(value)
                root[name] = from_numpy(role.copy())
            else:
                raise _Unusual
        elif type(value) is not TensorDict:
            raise _Unusual
        elif role is _REPLACED:
            root[name] = _taken(value, _UNKNOWN)[0]
        elif role is None or type(role) is _Level:
            root[name], own = _taken(value, role or _UNKNOWN)
            if own is not None:
                kept[name] = own
        else:
            raise _Unusual
    if not root or (level.needed and (size != level.batch_size or not root.keys() >= level.needed)):
        raise _Unusual
    return trees.group(root, size, CPU), trees.group(kept, size, CPU) if kept else None
