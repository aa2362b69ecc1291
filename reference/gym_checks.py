"""Checks of `GymVectorEnv`'s arguments, and its refusals and warnings of misuse."""

from __future__ import annotations

import warnings
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from vecspec.reference.engine.options import is_whole


class RemoteRow:
    """Stands in `envs` for a row in a worker, and refuses every use."""

    def __init__(self, row: int) -> None:
        vars(self)["_row"] = row

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"row {vars(self).get('_row')} is in a worker, so its {name!r} is out of reach. "
            "Use call(), get_attr() and set_attr(), or pass num_workers=0"
        )

    def __setattr__(self, name: str, value: object) -> None:
        self.__getattr__(name)


def check_async_keywords(worker: object, max_concurrency: Any) -> None:
    if worker is not None:
        raise ValueError(
            "a custom worker speaks AsyncVectorEnv's private protocol, which these workers do not. "
            "Put its logic in a wrapper around each row, or choose an autoreset_mode"
        )
    if max_concurrency is not None and not (is_whole(max_concurrency) and max_concurrency > 0):
        raise ValueError(f"max_concurrency must be None or 1 or more, not {max_concurrency!r}")


def warn_of_ended(ended: NDArray[np.bool_]) -> None:
    if 1 in ended.tobytes():
        warnings.warn(
            "a row is stepped after its episode has ended, which SyncVectorEnv would refuse. "
            "With autoreset disabled, reset it first: reset(options={'reset_mask': ended})",
            stacklevel=2,
        )


def warn_of_bypass(name: str) -> None:
    if name in ("reset", "step", "close"):
        warnings.warn(
            f"calling {name!r} on the rows goes behind the batch's back, which AsyncVectorEnv "
            f"would refuse. Use the env's own {name}()",
            stacklevel=2,
        )


def checked_mask(mask: Any, num_rows: int) -> list[bool]:
    array = np.asarray(mask)
    if array.shape != (num_rows,):
        raise ValueError(
            f"options['reset_mask'] has shape {array.shape}, but there are {num_rows} rows"
        )
    if array.dtype != bool:
        raise TypeError(f"options['reset_mask'] has dtype {array.dtype}; it must be bool")
    if not array.any():
        warnings.warn(
            "options['reset_mask'] selects no row, which Gymnasium would refuse", stacklevel=2
        )
    return list(array.tolist())
