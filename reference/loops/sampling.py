"""Turns logits into an env's action."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDict, TensorDictBase

from vecspec.reference.batched.keys import Key, as_path
from vecspec.reference.batched.streams import CPU
from vecspec.reference.loops.endings import spread
from vecspec.reference.loops.env_protocol import LoopEnv, action_keys

UNCLIPPED = "unclipped_action"


@dataclass(frozen=True)
class _Declared:
    """The range of an env's action. Each end has the row first, or is for all rows."""

    low: Any
    high: Any
    continuous: bool = False
    one_hot: bool = False

    def ends(self, shape: torch.Size) -> tuple[torch.Tensor, torch.Tensor]:
        low, high = (torch.from_numpy(np.array(end)).expand(shape) for end in (self.low, self.high))
        return low, high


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

        example = torch.zeros(rows, dtype=torch.int64, device=CPU)
        if hasattr(env, "rand_action"):
            with torch.random.fork_rng(devices=[]):
                example = env.rand_action(TensorDict(batch_size=[rows])).get(self._key)
        declared = _declared(env, self._key)
        if not isinstance(example, torch.Tensor) or (example.is_floating_point() and not declared):
            raise TypeError(
                "env_loop samples a discrete action, or a continuous one that has a Box or a "
                f"continuous spec, but the env's is {getattr(example, 'dtype', 'not a tensor')}."
            )
        self._distribution = (
            _Normal(example, declared, explores=epsilon > 0)
            if declared and declared.continuous
            else _Categorical(example, declared)
        )

    def require_fitting(self, logits: object) -> None:
        if not (isinstance(logits, torch.Tensor) and self._distribution.fits(logits.shape)):
            seen = list(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
            expected = self._distribution.expected
            raise ValueError(f"The model's logits must have shape {expected}, got {seen}.")

    def act(self, state: TensorDictBase, logits: torch.Tensor) -> dict[str, torch.Tensor]:
        """Set the action in `state`. Returns what else a learner needs to know of the draw."""
        uniform = None
        if self._epsilon:
            uniform = torch.rand(self._rows, generator=self._generator, device=CPU) < self._epsilon
        action, notes = self._distribution.draw(logits, uniform, self._generator)
        state.set(self._key, action)
        return notes


_Draw = tuple[torch.Tensor, dict[str, torch.Tensor]]


class _Categorical:
    """Logits end in a dimension of choices. A row with fewer choices gets only its own."""

    def __init__(self, example: torch.Tensor, declared: _Declared | None) -> None:
        self._example = example
        self._one_hot = declared is not None and declared.one_hot
        self._shape = example.shape[:-1] if self._one_hot else example.shape
        self._plain = self._shape[:1] if self._shape.numel() == len(example) else self._shape
        self._first: torch.Tensor | int = 0
        self._allowed: torch.Tensor | None = None
        self._width: int | None = None
        if declared is not None:
            self._first, last = declared.ends(self._shape)
            counts = last - self._first + 1
            self._width = int(counts.max())
            self._allowed = torch.arange(self._width, device=CPU) < counts.unsqueeze(-1)
        self.expected = f"[{', '.join(map(str, [*self._plain, self._width or 'actions']))}]"

    def fits(self, shape: torch.Size) -> bool:
        return shape[:-1] in (self._plain, self._shape) and self._width in (None, shape[-1])

    def draw(
        self, logits: torch.Tensor, uniform: torch.Tensor | None, generator: torch.Generator | None
    ) -> _Draw:
        width = logits.shape[-1]
        logits = logits.to(CPU, torch.float32, copy=True).reshape(*self._shape, width)
        if uniform is not None:
            logits[uniform] = 0
        if self._allowed is not None:
            logits.masked_fill_(~self._allowed, -math.inf)
        chances = logits.softmax(-1)
        _refuse(chances.isnan(), logits)
        picks = torch.multinomial(chances.reshape(-1, width), 1, generator=generator)
        picks = picks.reshape(self._shape)
        action = torch.nn.functional.one_hot(picks, width) if self._one_hot else picks + self._first
        return action.to(self._example), {}


class _Normal:
    """Logits are the means of the flattened action, and then its log standard deviations."""

    def __init__(self, example: torch.Tensor, declared: _Declared, *, explores: bool) -> None:
        self._example = example
        self._low, self._high = (end.double() for end in declared.ends(example.shape))
        # TorchRL bounds an unbounded spec by its dtype's range.
        if explores and (self._high - self._low > torch.finfo(example.dtype).max).any():
            raise ValueError("epsilon needs an action with bounds, to draw a uniform one from.")
        self._shape = torch.Size([len(example), 2 * example[0].numel()])
        self.expected = f"{list(self._shape)} (the means, then the log standard deviations)"

    def fits(self, shape: torch.Size) -> bool:
        return shape == self._shape

    def draw(
        self, logits: torch.Tensor, uniform: torch.Tensor | None, generator: torch.Generator | None
    ) -> _Draw:
        logits = logits.to(CPU, torch.float64)
        mean, log_std = (half.reshape(self._example.shape) for half in logits.chunk(2, -1))
        sample = mean + log_std.exp() * torch.empty_like(mean).normal_(generator=generator)
        if uniform is not None:
            fraction = torch.empty_like(mean).uniform_(generator=generator)
            sample = self._low.lerp(self._high, fraction).where(spread(uniform, sample), sample)
        _refuse(~sample.isfinite(), logits)
        action = sample.clamp(self._low, self._high)
        return action.to(self._example), {UNCLIPPED: sample.to(self._example)}


def _refuse(broken: torch.Tensor, logits: torch.Tensor) -> None:
    if broken.any():
        row = int(broken.nonzero()[0, 0])
        raise ValueError(f"The model's logits give row {row} no distribution: {logits[row]}.")


def _declared(env: object, key: Key) -> _Declared | None:
    """From TorchRL's specs or Gymnasium's spaces. A batch answers with a list, one for each row."""
    for name, read in (("full_action_spec", _from_spec), ("action_space", _from_space)):
        declared = getattr(env, name, None)
        if isinstance(declared, list):
            rows = [own for row in declared if (own := read(row, key)) is not None]
            if len(rows) < len(declared):
                return None
            low, high = np.stack([np.broadcast_arrays(row.low, row.high) for row in rows], 1)
            return _Declared(low, high, rows[0].continuous, rows[0].one_hot)
        if declared is not None:
            return read(declared, key)
    return None


def _from_spec(specs: Any, key: Key) -> _Declared | None:
    spec = specs[key]
    # By name, since TorchRL need not be installed. Binary's `n` is a length, not a count.
    kind = type(spec).__name__
    if kind in ("BoundedContinuous", "UnboundedContinuous"):
        ends = (end.expand(spec.shape).double() for end in (spec.space.low, spec.space.high))
        low, high = (end.numpy(force=True) for end in ends)
        return _Declared(low, high, continuous=True)
    count = getattr(spec.space, "n", None)
    if kind not in ("Categorical", "OneHot") or not isinstance(count, int) or count < 1:
        return None
    one_hot = kind == "OneHot"
    last = np.full(spec.shape[:-1] if one_hot else spec.shape, count - 1)
    return _Declared(0, last, one_hot=one_hot)


def _from_space(space: Any, key: Key) -> _Declared | None:
    for name in as_path(key)[1:]:
        space = space[int(name) if isinstance(space, spaces.Tuple) else name]
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return _Declared(space.low, space.high, continuous=True)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        first = np.asarray(space.start, np.int64)
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return _Declared(first, first + np.asarray(counts, np.int64) - 1)
    return (
        _Declared(0, np.ones(space.shape, int)) if isinstance(space, spaces.MultiBinary) else None
    )
