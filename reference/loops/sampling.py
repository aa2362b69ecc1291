"""Turns logits into an env's action."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDict, TensorDictBase

from vecspec.reference.batched.keys import Key, as_path
from vecspec.reference.loops.env_protocol import LoopEnv, action_keys


@dataclass(frozen=True)
class _Choices:
    """What an env declares of its action. Each array has the row first, or is for all rows."""

    counts: Any
    starts: Any = 0
    one_hot: bool = False


class Sampler:
    """Samples from logits, or with probability `epsilon` uniformly, for each row on its own."""

    def __init__(self, env: LoopEnv, rows: int, epsilon: float, seed: int | None) -> None:
        if not 0 <= epsilon <= 1:
            raise ValueError(f"epsilon is a probability, from 0 to 1, got {epsilon!r}.")
        if len(keys := action_keys(env)) != 1:
            raise ValueError(f"env_loop needs an env with one action, got {keys}.")
        self._key = keys[0]
        self._rows, self._epsilon = rows, epsilon
        self._generator = None
        if seed is not None:
            # Hashed, or it would replay the stream of a row that seeds torch with the same number.
            hashed = np.random.SeedSequence(seed).generate_state(1)[0]
            self._generator = torch.Generator().manual_seed(int(hashed))

        self._example = torch.zeros(rows, dtype=torch.int64)
        if hasattr(env, "rand_action"):
            with torch.random.fork_rng(devices=[]):
                self._example = env.rand_action(TensorDict(batch_size=[rows])).get(self._key)
        self._choices = _declared(env, self._key)
        self._one_hot = self._choices is not None and self._choices.one_hot
        if self._example.is_floating_point() and self._choices is None:
            raise TypeError(
                f"env_loop samples discrete actions, but the env's are {self._example.dtype}."
            )
        self._shape = self._example.shape[:-1] if self._one_hot else self._example.shape
        self._allowed: torch.Tensor | None = None
        if self._choices is not None:
            counts = torch.as_tensor(self._choices.counts).expand(self._shape)
            self._allowed = torch.arange(int(counts.max())) < counts.unsqueeze(-1)

    def require_fitting(self, logits: object) -> None:
        plain = (self._rows,) if math.prod(self._shape) == self._rows else tuple(self._shape)
        width = None if self._allowed is None else self._allowed.shape[-1]
        if (
            not isinstance(logits, torch.Tensor)
            or logits.shape[:-1] not in (plain, self._shape)
            or width not in (None, logits.shape[-1])
        ):
            expected = ", ".join(map(str, [*plain, width or "actions"]))
            seen = list(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
            raise ValueError(f"The model's logits must have shape [{expected}], got {seen}.")

    def act(self, state: TensorDictBase, logits: torch.Tensor) -> TensorDictBase:
        width = logits.shape[-1]
        logits = logits.to("cpu", torch.float32, copy=True).reshape(*self._shape, width)
        if self._epsilon:
            logits[torch.rand(self._rows, generator=self._generator) < self._epsilon] = 0
        if self._allowed is not None:
            logits.masked_fill_(~self._allowed, -math.inf)
        chances = logits.softmax(-1)
        if chances.isnan().any():
            row = int(chances.isnan().nonzero()[0, 0])
            raise ValueError(f"The model's logits give row {row} no distribution: {logits[row]}.")
        picks = torch.multinomial(chances.reshape(-1, width), 1, generator=self._generator)
        action = picks.reshape(self._shape)
        if self._one_hot:
            action = torch.nn.functional.one_hot(action, width)
        elif self._choices is not None:
            action = action + torch.as_tensor(self._choices.starts)
        acted: TensorDictBase = state.set(self._key, action.to(self._example))
        return acted


def _declared(env: object, key: Key) -> _Choices | None:
    """From TorchRL's specs or Gymnasium's spaces. A batch answers with a list, one for each row."""
    for name, read in (("full_action_spec", _from_spec), ("action_space", _from_space)):
        declared = getattr(env, name, None)
        if isinstance(declared, list):
            rows = [choices for row in declared if (choices := read(row, key)) is not None]
            if len(rows) < len(declared):
                return None
            counts = np.stack([row.counts for row in rows])
            starts = np.stack([np.broadcast_to(row.starts, np.shape(row.counts)) for row in rows])
            return _Choices(counts, starts, rows[0].one_hot)
        if declared is not None:
            return read(declared, key)
    return None


def _from_spec(specs: Any, key: Key) -> _Choices | None:
    spec = specs[key]
    count = getattr(spec.space, "n", None)
    # By name, since TorchRL need not be installed. Binary's `n` is a length, not a count.
    kind = type(spec).__name__
    if kind not in ("Categorical", "OneHot") or not isinstance(count, int) or count < 1:
        return None
    one_hot = kind == "OneHot"
    return _Choices(np.full(spec.shape[:-1] if one_hot else spec.shape, count), 0, one_hot)


def _from_space(space: Any, key: Key) -> _Choices | None:
    for name in as_path(key)[1:]:
        space = space[int(name) if isinstance(space, spaces.Tuple) else name]
    if isinstance(space, spaces.Discrete):
        return _Choices(np.int64(space.n), np.int64(space.start))
    if isinstance(space, spaces.MultiDiscrete):
        return _Choices(space.nvec.astype(np.int64), space.start.astype(np.int64))
    return _Choices(np.full(space.shape, 2)) if isinstance(space, spaces.MultiBinary) else None
