"""Reads from an env's done flags which rows ended, and ends rows that the env would not."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import LazyStackedTensorDict, TensorDictBase

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import FLAGS, RESET, Key, KeyTree, Path, as_path, key_tree
from vecspec.reference.batched.masks import spread_over

Rows = NDArray[np.bool_]
"""A mask over the rows. It is NumPy's, whose calls on small arrays cost a fraction of torch's."""


class Endings:
    """The flags of the outermost done groups, which decide as they do in `BatchedEnv`."""

    def __init__(self, done_keys: Iterable[Key] = ()) -> None:
        """Without `done_keys`, the flags are those that the first results hold."""
        self._adopt(map(as_path, done_keys))

    def _adopt(self, flags: Iterable[Path]) -> None:
        self._all_flags = list(flags)
        groups = {path[:-1] for path in self._all_flags}
        self._flags = [
            path
            for path in self._all_flags
            if not any(path[:depth] in groups for depth in range(len(path) - 1))
        ]
        self._tree = key_tree(self._flags)

    def ended(self, results: TensorDictBase) -> Rows:
        """The rows that have a deciding flag set in `results`."""
        if not self._flags:
            paths = map(as_path, results.keys(include_nested=True, leaves_only=True))
            self._adopt(path for path in paths if path[-1] in FLAGS)
            if not self._flags:
                raise KeyError('There is no done flag under "next" to tell trajectories apart by.')
        ended = np.zeros(results.batch_size, bool)
        _gather_flags(results, self._tree, ended)
        return ended

    def wholly_ended(self, results: TensorDictBase) -> Rows:
        """The rows in which no agent of a deciding group goes on."""
        going = np.zeros(results.batch_size, bool)
        done = trees.only(results, key_tree((*path[:-1], "done") for path in self._flags))
        _gather_flags(trees.mapped(done, torch.logical_not, done.device), self._tree, going)
        return np.asarray(~going & self.ended(results))

    def truncate(self, results: TensorDictBase, rows: Rows) -> None:
        """Set "truncated" and "done" for `rows` in every group: a row's agents end with it."""
        for path in {path[:-1]: path for path in self._all_flags}.values():
            for name in ("done", "truncated"):
                _raise_flag(results, path, name, rows)

    def select(self, state: TensorDictBase, rows: Rows) -> None:
        """Write the "_reset" masks into `state` that make `reset` restart exactly `rows`."""
        for path in self._flags:
            _raise_flag(state, path, RESET, rows)


def spread(rows: Rows | torch.Tensor, leaf: torch.Tensor) -> torch.Tensor:
    """A mask over rows, made to broadcast against `leaf`."""
    return spread_over(torch.as_tensor(rows, device=leaf.device), leaf.ndim)


def _gather_flags(node: TensorDictBase, flags: KeyTree, ended: Rows) -> None:
    if trees.is_lazy(node):
        for part, rows in _parts(node, ended):
            _gather_flags(part, flags, rows)
        return
    for name, value in trees.entries(node).items():
        if name not in flags:
            continue
        if (below := flags[name]) is not None:
            _gather_flags(value, below, ended)
        elif np.count_nonzero(flag := value.numpy(force=True)):
            ended |= flag.reshape(*ended.shape, -1).any(-1)


def _raise_flag(node: object, like: Path, name: str, rows: Rows) -> None:
    """Or `rows` into the flag `name`, which stands beside the flag at `like` and has its shape."""
    if isinstance(node, LazyStackedTensorDict):
        for part, part_rows in _parts(node, rows):
            _raise_flag(part, like, name, part_rows)
    elif isinstance(node, TensorDictBase) and len(like) > 1:
        _raise_flag(node.get(like[0], None), like[1:], name, rows)
    elif isinstance(node, TensorDictBase) and (model := node.get(like[0], None)) is not None:
        flag = node.get(name, torch.zeros_like(model, dtype=torch.bool))
        node.set(name, flag | spread(rows, model))


def _parts(stack: LazyStackedTensorDict, rows: Rows) -> list[tuple[TensorDictBase, Rows]]:
    """Pair each part of a lazy stack with the view of `rows` that it belongs to."""
    if stack.stack_dim >= rows.ndim:
        return [(part, rows) for part in stack.tensordicts]
    across = np.moveaxis(rows, stack.stack_dim, 0)
    return [(part, across[index, ...]) for index, part in enumerate(stack.tensordicts)]
