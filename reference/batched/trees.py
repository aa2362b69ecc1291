"""Rearranging TensorDicts without copying tensors or changing the input.

TensorDict's own ``exclude``, ``update`` and ``stack`` validate every entry again, which costs more
than a cheap env's step. These functions handle lazy stacks at any depth.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, TypeGuard

import torch
from tensordict import (
    LazyStackedTensorDict,
    NonTensorData,
    NonTensorStack,
    TensorDict,
    TensorDictBase,
)
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from vecspec.reference.batched.keys import KeyTree, Path

NOTHING: KeyTree = {}

# Setting a TensorDict's four fields takes a fifth of the time of its quickest constructor. They
# are private, so that is done only in a release whose constructor sets just these, in this way.
_FIELDS_ARE_KNOWN = vars(TensorDict._new_unsafe({}, torch.Size((1,)), torch.device("cpu"))) == {
    "_tensordict": {},
    "_batch_size": torch.Size((1,)),
    "_device": torch.device("cpu"),
    "_td_dim_names": None,
}


def group(
    entries: dict[Any, Any], batch_size: torch.Size, device: torch.device | None
) -> TensorDictBase:
    """A TensorDict that takes over `entries`, which are known to fit `batch_size` and `device`."""
    if not _FIELDS_ARE_KNOWN or is_dynamo_compiling():
        return TensorDict._new_unsafe(entries, batch_size, device, nested=False)
    data = object.__new__(TensorDict)
    data._device, data._tensordict = device, entries
    data._batch_size, data._td_dim_names = batch_size, None
    return data


def lazy_stack(parts: Sequence[TensorDictBase], dim: int) -> TensorDictBase:
    return LazyStackedTensorDict(*parts, stack_dim=dim)


def is_group(value: object) -> TypeGuard[TensorDictBase]:
    kind = type(value)
    if kind is Tensor:
        return False
    return kind is TensorDict or (
        issubclass(kind, TensorDictBase) and not issubclass(kind, NonTensorStack)
    )


def is_lazy(data: object) -> TypeGuard[LazyStackedTensorDict]:
    return type(data) is not TensorDict and isinstance(data, LazyStackedTensorDict)


def entries(data: TensorDictBase) -> dict[str, Any]:
    return dict(data.items())


def members(data: TensorDictBase, dim: int, batch_size: torch.Size) -> Sequence[TensorDictBase]:
    """`data` split along `dim`, to be paired with a lazy stack of the given batch size."""
    if is_lazy(data) and data.stack_dim == dim:
        return data.tensordicts
    if data.ndim <= dim:
        # Setting a nested key creates its group with the parent's shorter batch size.
        data = data.copy()
        data.batch_size = batch_size[: dim + 1]
    return data.unbind(dim)


def leaves(data: TensorDictBase, prefix: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every leaf with its key. A lazy stack gives each member's leaves in turn."""
    if is_lazy(data):
        for part in data.tensordicts:
            yield from leaves(part, prefix)
        return
    for name, value in entries(data).items():
        if is_group(value):
            yield from leaves(value, (*prefix, name))
        else:
            yield (*prefix, name), value


def without(data: TensorDictBase, dropped: KeyTree = NOTHING) -> TensorDictBase:
    """A copy of the structure, less the dropped keys and any group that ends up empty."""
    kept = pruned(data, dropped)
    return data.empty() if kept is None else kept


def pruned(data: TensorDictBase, dropped: KeyTree) -> TensorDictBase | None:
    """As `without`, but None if nothing is left."""
    if is_lazy(data):
        parts = [without(part, dropped) for part in data.tensordicts]
        return None if all(part.is_empty() for part in parts) else lazy_stack(parts, data.stack_dim)
    kept: dict[Any, Any] = {}
    for name, value in data.items():
        below = dropped.get(name, NOTHING)
        if below is None:
            continue
        if type(value) is Tensor or not is_group(value):
            kept[name] = value
        elif (rest := pruned(value, below)) is not None:
            kept[name] = rest
    return group(kept, data.batch_size, data.device) if kept else None


def only(data: TensorDictBase, wanted: KeyTree) -> TensorDictBase:
    """A copy of the structure with just those of the wanted keys that are present."""
    if is_lazy(data):
        return lazy_stack([only(part, wanted) for part in data.tensordicts], data.stack_dim)
    kept = {}
    for name, value in entries(data).items():
        if name not in wanted:
            continue
        below = wanted[name]
        if is_group(value):
            value = without(value) if below is None else only(value, below)
            if not value.is_empty():
                kept[name] = value
        elif below is None:
            kept[name] = value
    return group(kept, data.batch_size, data.device)


def merged(under: TensorDictBase, over: TensorDictBase) -> TensorDictBase:
    """The entries of both, `over` winning. A group that only one of them has is shared."""
    stack = over if is_lazy(over) else under
    if is_lazy(stack):
        dim, size = stack.stack_dim, stack.batch_size
        pairs = zip(members(under, dim, size), members(over, dim, size), strict=True)
        return lazy_stack([merged(below, above) for below, above in pairs], dim)
    both: dict[Any, Any] = dict(under.items())
    for name, value in over.items():
        if type(value) is not Tensor and is_group(value) and is_group(old := both.get(name)):
            value = merged(old, value)
        both[name] = value
    batch_size, device = over.batch_size, over.device
    if under.batch_size != batch_size:
        shorter, longer = sorted((under.batch_size, batch_size), key=len)
        fits = all(value.shape[: len(longer)] == longer for value in both.values())
        batch_size = longer if fits else shorter
    return group(both, batch_size, device if under.device == device else None)


def with_entry(data: TensorDictBase, name: str, value: TensorDictBase) -> TensorDictBase:
    """`data` with a group of its own batch size set under `name`."""
    if is_lazy(value):
        dim = value.stack_dim
        pairs = zip(members(data, dim, value.batch_size), value.tensordicts, strict=True)
        return lazy_stack([with_entry(part, name, entry) for part, entry in pairs], dim)
    if is_lazy(data):
        return data.copy().set(name, value)
    return group({**entries(data), name: value}, data.batch_size, data.device)


def write_into(target: TensorDictBase, source: TensorDictBase) -> TensorDictBase:
    """Set the entries of `source` in `target` itself, which is the one exception here."""
    if type(source) is not TensorDict or type(target) is not TensorDict:
        return target.update(source)
    present = entries(target)
    for name, value in entries(source).items():
        if is_group(value) and is_group(present.get(name)):
            write_into(present[name], value)
        else:
            target.set(name, value)
    return target


def mapped(
    data: TensorDictBase, change: Callable[[Any], Any], device: torch.device | None
) -> TensorDictBase:
    """The same structure with `change` applied to each leaf, which must land on `device`."""
    if is_lazy(data):
        parts = [mapped(part, change, device) for part in data.tensordicts]
        return lazy_stack(parts, data.stack_dim)
    changed = {
        name: mapped(value, change, device) if is_group(value) else change(value)
        for name, value in entries(data).items()
    }
    return group(changed, data.batch_size, device)


def moved(data: TensorDictBase, device: torch.device) -> TensorDictBase:
    """`data` on `device`. Unlike ``TensorDict.to``, this never synchronises a whole GPU."""
    if data.device == device:
        return data
    return mapped(data, lambda leaf: leaf.to(device), device)


def taken(data: Any, rows: Sequence[int]) -> Any:
    """Those rows of a TensorDict or of a leaf. The members of a lazy stack are not copied."""
    if isinstance(data, Tensor):
        return data[list(rows)]
    if not is_group(data):
        parts = data.unbind(0)
        return stack_of([parts[row] for row in rows])
    if is_lazy(data):
        dim, parts = data.stack_dim, data.tensordicts
        return lazy_stack(
            [taken(it, rows) for it in parts] if dim else [parts[i] for i in rows], dim
        )
    table = {name: taken(value, rows) for name, value in data.items()}
    return group(table, torch.Size((len(rows), *data.batch_size[1:])), data.device)


def joined(parts: Sequence[TensorDictBase], *, alternate: bool = False) -> TensorDictBase:
    """The rows of each part in turn: dense if all are alike, and else a lazy stack.

    With `alternate`, part i gives the rows ``i::len(parts)``.
    """
    try:
        dense: TensorDictBase = _joined(parts, alternate)
    except _Unlike:
        return lazy_stack(_rows([members(it, 0, it.batch_size) for it in parts], alternate), 0)
    return dense


def _rows(parts: Sequence[Sequence[Any]], alternate: bool) -> list[Any]:
    runs = zip_longest(*parts) if alternate else parts
    return [row for run in runs for row in run if row is not None]


def _joined(parts: Sequence[Any], alternate: bool) -> Any:
    first = parts[0]
    if any(type(part) is not type(first) or part.shape[1:] != first.shape[1:] for part in parts):
        raise _Unlike
    if isinstance(first, Tensor):
        if any(part.dtype != first.dtype for part in parts):
            raise _Unlike
        if not alternate:
            return torch.cat(list(parts))
        whole = first.new_empty(sum(map(len, parts)), *first.shape[1:])
        for index, part in enumerate(parts):
            whole[index :: len(parts)] = part
        return whole
    if not is_group(first):
        return stack_of(_rows([part.unbind(0) for part in parts], alternate))
    if is_lazy(first):
        if any(part.stack_dim != first.stack_dim or not part.stack_dim for part in parts):
            raise _Unlike
        columns = zip(*(part.tensordicts for part in parts), strict=True)
        return lazy_stack([_joined(column, alternate) for column in columns], first.stack_dim)
    tables = _alike(parts)
    table = {name: _joined([table[name] for table in tables], alternate) for name in tables[0]}
    return group(table, torch.Size((sum(map(len, parts)), *first.batch_size[1:])), first.device)


def stack_of(leaves: Sequence[Any]) -> Any:
    """Stack leaves along a new first dimension. Equal objects stay one for each row."""
    if isinstance(leaves[0], NonTensorData | NonTensorStack):
        return NonTensorStack(*leaves, stack_dim=0)
    return torch.stack(list(leaves))


def stacked(steps: Sequence[TensorDictBase], dim: int) -> TensorDictBase:
    """Stack densely along `dim`. Rows that are lazy stay so; steps that differ become so."""
    try:
        dense: TensorDictBase = _stacked(steps, dim)
    except _Unlike:
        return lazy_stack(steps, dim)
    return dense


class _Unlike(Exception):
    pass


def _alike(groups: Sequence[TensorDictBase]) -> list[dict[str, Any]]:
    tables = [entries(it) for it in groups]
    if any(table.keys() != tables[0].keys() for table in tables):
        raise _Unlike
    return tables


def _stacked(steps: Sequence[Any], dim: int) -> Any:
    first = steps[0]
    if not is_group(first):
        dtype = first.dtype if isinstance(first, Tensor) else None
        if any(step.shape != first.shape or (dtype and step.dtype != dtype) for step in steps):
            raise _Unlike
        return torch.stack(list(steps), dim)
    if (stack := next(filter(is_lazy, steps), None)) is not None:
        across = stack.stack_dim
        parts = zip(*(members(step, across, stack.batch_size) for step in steps), strict=True)
        inner, outer = (dim - 1, across) if across < dim else (dim, across + 1)
        return lazy_stack([stacked(part, inner) for part in parts], outer)
    tables = _alike(steps)
    size = min((step.batch_size for step in steps), key=len)
    return group(
        {name: _stacked([table[name] for table in tables], dim) for name in tables[0]},
        torch.Size((*size[:dim], len(steps), *size[dim:])),
        first.device,
    )
