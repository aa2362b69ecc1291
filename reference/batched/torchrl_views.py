"""Some rows of a batch, as TorchRL's ``env[index]`` gives them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from tensordict import TensorDictBase

from vecspec.reference.batched import masks, torchrl_rows, trees
from vecspec.reference.batched.interface import Seed
from vecspec.reference.engine.gym_rows import row_seeds

if TYPE_CHECKING:
    from vecspec.reference.batched.env import BatchedEnv

T = TypeVar("T")


def indexed_rows(item: Any, count: int) -> list[int]:
    """The rows that a number, a slice or a list of numbers selects."""
    if not isinstance(item, slice):
        item = np.asarray(item.cpu() if isinstance(item, torch.Tensor) else item)
        if item.dtype == bool:
            raise NotImplementedError("Boolean masks cannot index an env. Pass the rows' numbers.")
    rows = np.atleast_1d(np.arange(count)[item])
    if rows.ndim > 1 or not 0 < len(rows) == len(np.unique(rows)):
        raise IndexError(f"An index must select one or more rows, each once, but gives {rows}.")
    return list(rows.tolist())


class View:
    """Resets its rows as a masked reset of the whole batch."""

    def __init__(self, env: "BatchedEnv", rows: list[int]) -> None:
        self._env, self._engine, self.rows = env, env._engine, rows

    def check_open(self, closed: bool) -> None:
        if closed:
            raise RuntimeError("This is a closed indexed view. Index the env again for a new one.")
        if self._engine.closed:
            raise RuntimeError("This view's parent environment has been closed.")

    def reset(
        self, given: TensorDictBase | None, seed: Seed, options: Sequence[dict[str, Any] | None]
    ) -> TensorDictBase:
        env = self._env
        torchrl_rows.allow_masks(env)
        size = torch.Size((len(self.rows), *env.batch_size[1:]))
        given = trees.moved(trees.group({}, size, None) if given is None else given, env.device)
        if trees.only(given, env._masks).is_empty():
            given = trees.merged(given, masks.of_rows(given, range(len(self.rows))))
        seeds = row_seeds(seed, len(self.rows), env._seed_stride)
        state = env._reset(self._padded(given), self._spread(seeds), self._spread(options))
        taken: TensorDictBase = trees.taken(state, self.rows)
        return taken

    def _padded(self, given: TensorDictBase) -> TensorDictBase:
        """`given` among entries for the other rows, whose masks select nothing."""
        env, positions = self._env, self._spread(range(len(self.rows)))
        whole = trees.group({}, env.batch_size, env.device)
        if env._rows.schema.inputs.dense:
            repeated = trees.taken(given, [at or 0 for at in positions])
            others = [row for row, at in enumerate(positions) if at is None]
            return masks.zeroed(repeated, env._masks, masks.of_rows(whole, others))
        own, nothing = trees.members(given, 0, given.batch_size), masks.of_rows(whole, [])
        parts = [nothing[row] if at is None else own[at] for row, at in enumerate(positions)]
        return trees.lazy_stack(parts, 0)

    def _spread(self, items: Sequence[T]) -> list[T | None]:
        by_row = dict(zip(self.rows, items, strict=True))
        return [by_row.get(row) for row in range(self._env.batch_size[0])]
