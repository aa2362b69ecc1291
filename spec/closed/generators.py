"""The global generators of Python, NumPy and torch, from which many simulators draw."""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from vecspec.spec.values import snapshot


def _generators() -> dict[str, tuple[Callable[..., Any], ...]]:
    """How each is seeded, read and written."""
    found: dict[str, tuple[Callable[..., Any], ...]] = {
        "random": (random.seed, random.getstate, random.setstate),
        "numpy.random": (np.random.seed, np.random.get_state, np.random.set_state),
    }
    if torch := sys.modules.get("torch"):
        found["torch"] = (
            torch.default_generator.manual_seed,
            torch.get_rng_state,
            torch.set_rng_state,
        )
        if torch.cuda.is_initialized():
            cuda = torch.cuda
            found["torch.cuda"] = cuda.manual_seed, cuda.get_rng_state, cuda.set_rng_state
    return found


def states() -> dict[str, bytes]:
    return {name: pickle.dumps(snapshot(read())) for name, (_, read, _) in _generators().items()}


def changed_since(before: dict[str, bytes]) -> list[str]:
    now = states()
    return [name for name, state in before.items() if now[name] != state]


def seed(value: int) -> None:
    for sow, _, _ in _generators().values():
        sow(value % 2**32)


@contextmanager
def set_aside() -> Iterator[None]:
    """What is drawn in here leaves the generators where they were."""
    saved = [(write, read()) for _, read, write in _generators().values()]
    try:
        yield
    finally:
        for write, state in saved:
            write(state)
