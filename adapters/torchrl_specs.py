"""TorchRL's specs as Gymnasium spaces, from which the kit draws a closed subject's actions."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from vecspec.adapters.spaces import box
from vecspec.spec import DeclaredSpaces


def spaces_of_specs(observation: Any, action: Any, batch_dims: int) -> DeclaredSpaces:
    """The spaces of one row, from its two full specs."""
    found = (_space(spec, batch_dims) for spec in (observation, action))
    return DeclaredSpaces(*map(_bare, found))


def reward_space(spec: Any, batch_dims: int) -> Any:
    """That of one row's reward, without the trailing dimension that the adapter drops."""
    shapes = {key: spec[key].shape[batch_dims:] for key in spec.keys(True, True)}
    found = {key: box(shape[:-1] if shape[-1:] == (1,) else shape) for key, shape in shapes.items()}
    return next(iter(found.values())) if len(found) == 1 else spaces.Dict(list(found.items()))


def _bare(full: Any) -> Any:
    names = list(full)
    return full[names[0]] if names in (["observation"], ["pixels"], ["action"]) else full


def _space(spec: Any, batch_dims: int) -> spaces.Space[Any]:
    """One row of a TorchRL spec, as the Gymnasium space that holds the same values."""
    from torchrl import data

    if isinstance(spec, dict | data.Composite):
        return spaces.Dict({name: _space(part, batch_dims) for name, part in spec.items()})
    first = (0,) * batch_dims
    shape, dtype = tuple(spec.shape[batch_dims:]), spec.zero().cpu().numpy().dtype
    if isinstance(spec, data.OneHot):
        return _OneHot(spec[first] if batch_dims else spec, dtype)
    if isinstance(spec, data.Bounded):
        low, high = (b.expand(spec.shape)[first].cpu().numpy() for b in (spec.low, spec.high))
    elif isinstance(spec, data.Categorical):
        several = isinstance(spec, data.MultiCategorical)
        counts = spec.nvec.expand(spec.shape)[first].cpu().numpy() if several else spec.space.n
        low, high = np.zeros(shape), np.full(shape, counts - 1)
        if not shape and dtype == np.int64:
            return spaces.Discrete(int(high) + 1)
    else:
        return box(shape, dtype)
    return spaces.Box(np.asarray(low, dtype), np.asarray(high, dtype), shape, dtype)


class _OneHot(spaces.Box):
    """Choices in TorchRL's one-hot encoding, for which Gymnasium has no space."""

    def __init__(self, spec: Any, dtype: Any) -> None:
        shape = tuple(spec.shape)
        super().__init__(np.zeros(shape, dtype), np.ones(shape, dtype), shape, dtype)
        self._counts = [int(count) for count in getattr(spec, "nvec", shape[-1:])]

    def sample(self, mask: None = None, probability: None = None) -> Any:
        draws = ((n, self.np_random.integers(n, size=self.shape[:-1])) for n in self._counts)
        return np.concatenate([np.eye(n, dtype=self.dtype)[drawn] for n, drawn in draws], -1)
