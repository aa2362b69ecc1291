"""What was sent to the rows in flight, kept until it becomes the root of their transitions."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from tensordict import TensorDictBase

from vecspec.reference.batched import masks, trees
from vecspec.reference.batched.keys import key_tree

ENV_ID = "env_id"


class _Sent(NamedTuple):
    root: TensorDictBase
    position: int
    autoreset: bool


class Flights:
    def __init__(self) -> None:
        self._sent: dict[int, _Sent] = {}
        self.used = False
        """Whether `ENV_ID` is ours, and so no key of the caller's own."""

    def add(self, rows: Sequence[int], root: TensorDictBase, *, autoreset: bool) -> None:
        root = trees.without(root, {ENV_ID: None})
        self._sent.update({row: _Sent(root, at, autoreset) for at, row in enumerate(rows)})

    def take(self, rows: Sequence[int], device: torch.device) -> tuple[TensorDictBase, list[int]]:
        """The roots of these rows as one batch, and the positions of those that do not restart."""
        staying = [at for at, row in enumerate(rows) if not self._sent[row].autoreset]
        parts = []
        for _, run in groupby(map(self._sent.pop, rows), lambda sent: id(sent.root)):
            roots, positions, _ = zip(*run, strict=True)
            whole = positions == tuple(range(len(roots[0])))
            parts.append(
                trees.moved(roots[0] if whole else trees.taken(roots[0], positions), device)
            )
        root = parts[0] if len(parts) == 1 else trees.joined([*map(_with_first_state, parts)])
        return root, staying


def _with_first_state(root: TensorDictBase) -> TensorDictBase:
    """A row's first step lacks the recurrent state that other rows have. It starts from zeros."""
    written = root.get("next", None)
    if not trees.is_group(written):
        return root
    keys = key_tree(path for path, _ in trees.leaves(written))
    return trees.merged(masks.zeroed(written, keys, None), root)


def ids_in(data: Any) -> list[int] | None:
    """The rows that a TensorDict says it is of, if it does."""
    ids = data.get(ENV_ID, None) if trees.is_group(data) else None
    if not isinstance(ids, torch.Tensor) or ids.is_meta or not ids.ndim:
        return None
    return list(ids.flatten(1)[:, 0].tolist() if ids.ndim > 1 else ids.tolist())


def with_ids(data: TensorDictBase, rows: Sequence[int]) -> TensorDictBase:
    size, device = data.batch_size, data.device
    ids = masks.spread_over(torch.tensor(rows, device=device), len(size)).expand(size).contiguous()
    return trees.merged(data, trees.group({ENV_ID: ids}, size, device))
