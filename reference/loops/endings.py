"""Reads from an env's done flags which rows ended, and ends rows that the env would not."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import LazyStackedTensorDict, TensorDictBase

from vecspec.reference.batched import masks, trees
from vecspec.reference.batched.keys import FLAGS, RESET, Key, KeyTree, Path, as_path, key_tree

Rows = NDArray[np.bool_]
"""A mask over the rows. It is NumPy's, whose calls on small arrays cost a fraction of torch's."""


class Endings:
    """The flags of the outermost done groups, which decide as they do in `BatchedEnv`."""

    def __init__(self, done_keys: Iterable[Key] = ()) -> None:
        """Without `done_keys`, the flags are those that the first results hold."""
        self._adopt(map(as_path, done_keys))

    def _adopt(self, flags: Iterable[Path]) -> None:
        flags = list(flags)
        groups = {path[:-1] for path in flags}
        self._flags = [
            path
            for path in flags
            if not any(path[:depth] in groups for depth in range(len(path) - 1))
        ]
        self._tree, self._every_group = key_tree(self._flags), key_tree(flags)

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
        masks.truncate(results, self._every_group, torch.from_numpy(rows))

    def select(self, state: TensorDictBase, rows: Rows) -> None:
        """Write the "_reset" masks into `state` that make `reset` restart exactly `rows`."""
        masks.raise_flags(state, self._tree, (RESET,), torch.from_numpy(rows))


def spread(rows: Rows | torch.Tensor, leaf: torch.Tensor) -> torch.Tensor:
    """A mask over rows, made to broadcast against `leaf`."""
    return masks.spread_over(torch.as_tensor(rows, device=leaf.device), leaf.ndim)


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


def _parts(stack: LazyStackedTensorDict, rows: Rows) -> list[tuple[TensorDictBase, Rows]]:
    """Pair each part of a lazy stack with the view of `rows` that it belongs to."""
    if stack.stack_dim >= rows.ndim:
        return [(part, rows) for part in stack.tensordicts]
    across = np.moveaxis(rows, stack.stack_dim, 0)
    return [(part, across[index, ...]) for index, part in enumerate(stack.tensordicts)]
