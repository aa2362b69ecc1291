"""What the adapters of JAX envs share: they hold the state and the keys, as a trainer does."""

from __future__ import annotations

import copy
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from vecspec.spec import Autoreset, DeclaredSpaces, Flags, Output, Recomputed, Seeding, Traits

Transition: TypeAlias = tuple[Any, dict[str, Any]]
"""A state, and the fields of an `Output`."""

_RESULTS = ("observations", "rewards", "terminated", "truncated", "done", "final_observations")
_SMALL_PROGRAM = 1500
"""Lines of a lowered step that still runs in a moment without `jit`. A physics step has 10,000s."""


class _Batching(Enum):
    NONE = auto()
    KEY_FOR_EACH_ROW = auto()
    ONE_KEY = auto()


class FunctionalAdapter(ABC):
    """A subclass gives a library's two functions, for one row or for as many as the env batches."""

    serves: ClassVar[tuple[str, ...]] = ()
    _keys: Any
    _state: Any
    _shown: dict[str, Any]
    _last: tuple[Any, ...]
    """The name of the function that was called last, and its arguments."""

    def __init__(self, env: Any, num_envs: int | None = None) -> None:
        import jax

        if num_envs is None:
            raise ValueError("a JAX env has no sub-envs: write `def make(num_envs)`")
        self.env, self._width = env, num_envs
        self._batching = self._find_batching()
        self._start = jax.jit(self._batched_start)
        self._advance = jax.jit(self._batched_advance)
        self._merge = jax.jit(self._merged)
        self._compiled_alone: dict[str, Any] = {}
        self._forget()

    @abstractmethod
    def start(self, key: Any) -> Transition: ...

    @abstractmethod
    def advance(self, state: Any, action: Any, key: Any) -> Transition: ...

    @abstractmethod
    def rows_in(self, started: Transition) -> tuple[int, ...]:
        """The leading shape of what `start` gave: empty for one row."""

    @abstractmethod
    def spaces(self) -> DeclaredSpaces: ...

    @abstractmethod
    def autoreset(self) -> Autoreset | None: ...

    @property
    def traits(self) -> Traits:
        _, shown = self._traced.out_info[2]
        per_row = self._batching is not _Batching.ONE_KEY
        return Traits(
            autoreset=self.autoreset(),
            partial_reset=per_row,
            seeding=Seeding.DISTINCT if per_row else Seeding.SHARED,
            seed_list=False,
            options=False,
            flags=Flags.ONE if "done" in shown else Flags.TWO,
            integer_flags="done" in shown and shown["done"].dtype != bool,
            final_observation=shown.get("final_observations") is not None,
            functional=True,
            slow_start=self._is_large,
        )

    def reset(self, seed: Any, mask: Any, options: dict[str, Any] | None) -> Output:
        if seed is not None or self._keys is None:
            self._keys = self._seeded(secrets.randbits(31) if seed is None else seed)
        keys, key, (state, shown) = self._start(self._keys)
        if mask is not None:
            held = self._keys, self._state, {name: self._shown[name] for name in shown}
            keys, state, shown = self._merge(mask, (keys, state, shown), held)
        self._keys, self._state, self._shown, self._last = keys, state, shown, ("start", key)
        return Output(**self._shown)

    def step(self, actions: Any) -> Output:
        before = self._state
        self._keys, key, (self._state, self._shown) = self._advance(self._keys, before, actions)
        self._last = "advance", before, actions, key
        return Output(**self._shown)

    def close(self) -> None:
        self._forget()

    def fresh(self) -> Self:
        other = copy.copy(self)
        other._forget()
        return other

    def recompute(self, row: int) -> Recomputed:
        import jax

        if self._batching is _Batching.ONE_KEY:
            raise NotImplementedError("its rows share one key, so none can be computed alone")
        name, *arguments = self._last
        index = row if self._batching is _Batching.NONE else slice(row, row + 1)
        alone = partial(jax.tree.map, partial(self._rows_of, index))
        twice = partial(_twice, getattr(self, name))
        if self._is_large:
            twice = self._compiled_alone.setdefault(name, jax.jit(twice))
        first, second, left = twice(*alone(arguments))
        return Recomputed(
            batched=_results(alone(self._shown)),
            alone=_results(first[1]),
            first=_by_path(first),
            second=_by_path(second),
            given=_by_path(alone(arguments)[0]),
            left=_by_path(left),
        )

    def _forget(self) -> None:
        self._keys, self._state, self._shown, self._last = None, None, {}, ()

    def _find_batching(self) -> _Batching:
        """Tracing tells, whatever the wrappers are called. It computes nothing."""
        import jax

        def rows(*leading: int) -> tuple[int, ...]:
            key = jax.random.PRNGKey(0)
            keys = jax.ShapeDtypeStruct((*leading, *key.shape), key.dtype)
            return self.rows_in(jax.eval_shape(self.start, keys))

        try:
            if rows(self._width) == (self._width,):
                return _Batching.KEY_FOR_EACH_ROW
        except Exception:
            found = rows()  # if this fails as well, both errors are shown
        else:
            found = rows()
        if found not in ((), (self._width,)):
            raise ValueError(f"the env has a batch of shape {found}, not of {self._width} rows")
        return _Batching.ONE_KEY if found else _Batching.NONE

    def _seeded(self, seed: int) -> Any:
        """The keys, which do not depend on the width. The libraries take them as plain arrays."""
        import jax

        key = jax.random.PRNGKey(seed)
        if self._batching is _Batching.ONE_KEY:
            return key
        return np.stack([jax.random.fold_in(key, row) for row in range(self._width)])

    def _split(self, keys: Any) -> Any:
        import jax

        one = self._batching is _Batching.ONE_KEY
        return (jax.random.split if one else jax.vmap(jax.random.split, out_axes=1))(keys)

    def _over_rows(self, function: Callable[..., Transition]) -> Any:
        import jax

        return jax.vmap(function) if self._batching is _Batching.NONE else function

    def _batched_start(self, keys: Any) -> tuple[Any, Any, Transition]:
        keys, key = self._split(keys)
        return keys, key, self._over_rows(self.start)(key)

    def _batched_advance(self, keys: Any, state: Any, actions: Any) -> tuple[Any, Any, Transition]:
        keys, key = self._split(keys)
        return keys, key, self._over_rows(self.advance)(state, actions, key)

    def _merged(self, mask: Any, new: Any, old: Any) -> Any:
        import jax

        def choose(fresh: Any, held: Any) -> Any:
            if fresh.shape[:1] != mask.shape:
                return held
            return jax.numpy.where(mask.reshape(-1, *[1] * (fresh.ndim - 1)), fresh, held)

        return jax.tree.map(choose, new, old)

    def _rows_of(self, index: int | slice, leaf: Any) -> Any:
        import jax

        return jax.numpy.asarray(leaf)[index] if leaf.shape[:1] == (self._width,) else leaf

    @cached_property
    def _traced(self) -> Any:
        from gymnasium.vector.utils import create_empty_array

        keys, space = self._seeded(0), self.spaces().single_action
        state, _ = self._start.eval_shape(keys)[2]
        return self._advance.trace(keys, state, create_empty_array(space, self._width))

    @cached_property
    def _is_large(self) -> bool:
        return bool(self._traced.lower().as_text().count("\n") > _SMALL_PROGRAM)


def plain(value: Any) -> Any:
    """Named tuples and dataclasses as dicts, which is how Gymnasium's spaces describe them."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif is_dataclass(value):
        value = {item.name: getattr(value, item.name) for item in fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return tuple(map(plain, value)) if isinstance(value, tuple | list) else value


def arrays_in(infos: Mapping[str, Any]) -> dict[str, Any]:
    """The infos without the keys and the whole states that wrappers park among them."""
    import jax

    def is_array(value: Any) -> bool:
        return hasattr(value, "dtype") and not jax.dtypes.issubdtype(
            value.dtype, jax.dtypes.prng_key
        )

    return {
        name: arrays_in(value) if type(value) is dict else value
        for name, value in infos.items()
        if type(value) is dict or is_array(value)
    }


def wrappers_mode(env: Any, inner: str, *libraries: str) -> Autoreset | None:
    """Only a wrapper restarts a row, and only the libraries' own are known to do so or not."""
    wrappers = []
    while inner in vars(env):
        wrappers.append(type(env))
        env = vars(env)[inner]
    if any("autoreset" in cls.__name__.lower() for cls in wrappers):
        return Autoreset.SAME_STEP

    def is_theirs(cls: type) -> bool:
        return cls.__module__.partition(".")[0] in libraries

    known = all(map(is_theirs, wrappers)) and any(map(is_theirs, type(env).__mro__))
    return Autoreset.DISABLED if known else None


def _twice(function: Callable[..., Transition], given: Any, *others: Any) -> tuple[Any, Any, Any]:
    """Two calls with the very same objects, and what they leave of the first argument."""
    import jax

    first = jax.tree.map(lambda leaf: leaf, function(given, *others))  # it may share a dict with it
    return first, function(given, *others), given


def _results(shown: Mapping[str, Any]) -> dict[str, Any]:
    return {name.replace("_", " "): shown[name] for name in _RESULTS if name in shown}


def _by_path(tree: Any) -> dict[str, Any]:
    import jax

    def numbers(leaf: Any) -> Any:
        is_key = jax.dtypes.issubdtype(jax.numpy.result_type(leaf), jax.dtypes.prng_key)
        return jax.random.key_data(leaf) if is_key else leaf

    found = jax.tree_util.tree_leaves_with_path(tree)
    return {jax.tree_util.keystr(path): numbers(leaf) for path, leaf in found}
