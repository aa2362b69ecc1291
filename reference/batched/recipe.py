"""How the rows of a `BatchedEnv` are built."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch

from vecspec.reference.batched import current_gpu, gymnasium_state
from vecspec.reference.batched.gymnasium_rows import GymnasiumRows, InfoKeys, info_leaves
from vecspec.reference.batched.results import Results
from vecspec.reference.batched.rows import GYMNASIUM, Rows, kind_of
from vecspec.reference.batched.streams import usable_device
from vecspec.reference.batched.tensordict_rows import TensorDictRows
from vecspec.reference.engine.batch import Engine
from vecspec.reference.engine.gym_runner import GymRunner
from vecspec.reference.engine.options import checked_constructors


class Recipe:
    """The arguments of a `BatchedEnv`, kept so that its rows can be built again."""

    def __init__(
        self,
        env_fns: Iterable[Callable[[], Any]],
        device: torch.device | str | int | None,
        info_keys: InfoKeys,
        is_init: bool,
        **settings: Any,
    ) -> None:
        self.device = None if device is None else usable_device(device)
        self._infos, self._is_init, self._settings = info_leaves(info_keys), is_init, settings
        self._env_fns = checked_constructors(env_fns)

    def build(
        self, generator: np.random.Generator, keywords: Sequence[dict[str, Any]] = ()
    ) -> tuple[Engine, Rows, Results]:
        """Build the rows, giving each constructor its `keywords` if there are any."""
        env_fns = self._env_fns
        if any(keywords):
            env_fns = [partial(it, **own) for it, own in zip(env_fns, keywords, strict=True)]
        if self._settings["on_failure"] == "restart":
            env_fns = [partial(gymnasium_state.built_with_notes, it) for it in env_fns]
        started = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
        gpu = torch.cuda.current_device() if started else 0
        setup = partial(current_gpu.inherit, gpu) if gpu else None
        with torch.inference_mode(False):  # or the buffers could not be written outside it
            engine = Engine(env_fns, GymRunner, worker_setup=setup, **self._settings)
            try:
                rows = self._rows_of(engine, generator)
                device = self.device or rows.devices[0]
                return engine, rows, Results(rows, device, is_init=self._is_init)
            except BaseException:
                engine.abandon()
                raise

    def _rows_of(self, engine: Engine, generator: np.random.Generator) -> Rows:
        kinds = list(chain.from_iterable(engine.run("apply", kind_of)))
        odd = next((row for row, kind in enumerate(kinds) if kind != kinds[0]), None)
        if odd is not None:
            raise TypeError(
                f"Row 0 is a {kinds[0]} env, but row {odd} is a {kinds[odd]} env. "
                "The rows of one batch must be of one kind."
            )
        if kinds[0] == GYMNASIUM:
            return GymnasiumRows(engine, self._infos, generator)
        if self._infos:
            raise ValueError(
                "info_keys is for Gymnasium rows. TensorDict rows keep their own keys."
            )
        return TensorDictRows(engine, self.device, generator)
