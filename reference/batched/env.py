"""`BatchedEnv`: the engine's TensorDict face."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from multiprocessing.context import BaseContext
from typing import Any, Self

import numpy as np
import torch
from tensordict import TensorDictBase

from vecspec.reference.batched import masks, snapshot, trees
from vecspec.reference.batched.done_groups import DoneGroups
from vecspec.reference.batched.flights import ids_in
from vecspec.reference.batched.gymnasium_rows import InfoKeys
from vecspec.reference.batched.inputs import Inputs
from vecspec.reference.batched.interface import Seed
from vecspec.reference.batched.keys import Key, listed
from vecspec.reference.batched.recipe import Recipe
from vecspec.reference.batched.row_access import RowAccess
from vecspec.reference.batched.rows import ResetKeywords, ResetRequest, selected_rows
from vecspec.reference.batched.schema import by_row
from vecspec.reference.batched.stepping import Stepping
from vecspec.reference.batched.streams import CPU, usable_device
from vecspec.reference.engine.gym_rows import row_seeds
from vecspec.reference.engine.options import NumWorkers, OnFailure
from vecspec.reference.engine.row_ids import checked_ids
from vecspec.reference.engine.turns import exclusive

# Keeps the stream of random actions apart from that of a row with the same seed.
_ACTION_STREAM = 0xAC7104


class BatchedEnv(RowAccess, Stepping):
    """Many envs stepped as one, with TensorDicts in and out.

    Rows that are alike come back dense. Rows that differ in keys, shapes or dtypes come back as a
    lazy stack. A name that the batch does not have is looked up on the rows.

    Args:
        env_fns: One constructor for each row. All build Gymnasium envs, or all TensorDict envs.
        num_workers: A number starts that many worker processes, and "auto" chooses for speed. By
            default the rows run in this process, unless another argument needs workers.
        device: Where results are. By default, where the rows are.
        timeout: The seconds that a worker may take over one call before it is ended.
        buffer_dir: A folder for a memory-mapped file, to use in place of shared memory.
        info_keys: Numeric infos of Gymnasium rows to return under ``"info"``: a list of keys for
            float64 scalars, or a mapping from each key to an example of its value.
        is_init: Add an ``"is_init"`` flag that marks the first state of each episode.
        worker_threads: The compute threads of each worker.
        context: How workers start: "fork", "spawn" or "forkserver".
        on_failure: With "restart", a row that raises, dies or hangs is rebuilt. Its episode is
            truncated, with ``("next", "row_failed")`` set.
    """

    def __init__(
        self,
        env_fns: Iterable[Callable[[], Any]],
        *,
        num_workers: NumWorkers = None,
        device: torch.device | str | int | None = None,
        timeout: float | None = None,
        buffer_dir: str | os.PathLike[str] | None = None,
        info_keys: InfoKeys = (),
        is_init: bool = False,
        worker_threads: int = 1,
        context: str | BaseContext | None = None,
        on_failure: OnFailure = "raise",
    ) -> None:
        super().__init__()
        self._generator = np.random.default_rng()
        self._recipe = Recipe(
            env_fns,
            device,
            info_keys,
            is_init,
            num_workers=num_workers,
            timeout=timeout,
            buffer_dir=buffer_dir,
            worker_threads=worker_threads,
            context=context,
            on_failure=on_failure,
        )
        self._build()

    def _build(self, keywords: Sequence[dict[str, Any]] = ()) -> None:
        """TorchRL's face also calls this after `close`, since TorchRL uses a closed batch again."""
        self._engine, self._rows, self._results = self._recipe.build(self._generator, keywords)
        self._groups = DoneGroups(self._rows.schema)
        self._schemas = [it for it in (self._rows.schema, self._results.parts.whole.objects) if it]
        self._prepare_steps()
        # A row that is a batch itself may use a seed for each of its elements.
        self._seed_stride = max(self.batch_size[1:].numel(), 1)
        self._untouched = True

    @property
    def batch_size(self) -> torch.Size:
        return self._rows.schema.outcome.batch_size

    @property
    def device(self) -> torch.device:
        return self._results.device

    @property
    def batch_locked(self) -> bool:
        return True

    @property
    def num_workers(self) -> int:
        """How many worker processes there are."""
        return len(self._engine.worker_pids)

    @property
    def observation_keys(self) -> list[Key]:
        paths = (path for schema in self._schemas for path in schema.observation_paths)
        return listed([*paths, *zip(self._results.added)])

    @property
    def state_keys(self) -> list[Key]:
        return listed(path for schema in self._schemas for path in schema.state_paths)

    @property
    def action_keys(self) -> list[Key]:
        return listed(path for schema in self._schemas for path in schema.action_paths)

    @property
    def reward_keys(self) -> list[Key]:
        return listed(self._rows.schema.reward_paths)

    @property
    def done_keys(self) -> list[Key]:
        return listed(self._rows.schema.done_paths)

    @property
    def ragged_keys(self) -> list[Key]:
        return listed(self._rows.objects.ragged if self._rows.objects else ())

    def reset(
        self,
        tensordict: TensorDictBase | None = None,
        *,
        seed: Seed = None,
        options: dict[str, Any] | None = None,
    ) -> TensorDictBase:
        """Restart the rows that the ``"_reset"`` entries select, or all, and return the state.

        The other rows return their last values. A number seeds row i with ``seed + i``, and a list
        gives each row its own seed.
        """
        return self._reset(tensordict, seed, [options] * self._engine.num_rows)

    @exclusive
    def _reset(
        self,
        tensordict: TensorDictBase | None,
        seed: Seed,
        options: Sequence[dict[str, Any] | None],
    ) -> TensorDictBase:
        self._engine.check_open()
        count, groups, results = self._engine.num_rows, self._groups, self._results
        seeds = row_seeds(seed, count, self._seed_stride)
        chosen = None
        if tensordict is not None:
            self._check_whole(tensordict, "reset")
            chosen = groups.read(tensordict)
        # Beside a mask lies the end of the old episode, which a row must not start from.
        asked = chosen is None or any(isinstance(it, ResetKeywords) for it in options)
        inputs = Inputs.for_reset(
            tensordict, self._rows, self._parts.whole, results.device, whole_state=asked
        )
        every_row = chosen is None or groups.selects_all(chosen)
        each = [None] * count if chosen is None else by_row(groups.layout, chosen, range(count))
        if every_row:
            self._engine.drain()
        else:
            self._engine.settle_beside(selected_rows(each))
        self._rows.reset(ResetRequest(each, seeds, options, inputs.fill(results.link), every_row))
        self._untouched = False
        if every_row:
            self._seed_actions(seeds)

        selection = None if chosen is None else groups.as_tensordict(chosen, CPU)
        state = results.after_reset(selection)
        if tensordict is None:
            return state
        kept = trees.moved(trees.without(tensordict, self._spent), results.device)
        if self._carried:
            kept = masks.zeroed(kept, self._carried_tree, selection)
        return trees.merged(kept, state)

    @exclusive
    def rand_action(self, tensordict: TensorDictBase | None = None) -> TensorDictBase:
        self._engine.check_open()
        if tensordict is None:
            return self._results.random_actions(self._parts.whole)
        count = self._engine.num_rows
        partial = trees.is_group(tensordict) and tensordict.batch_size != self.batch_size
        rows = ids_in(tensordict) if partial or self._flights.used else None
        part = self._parts.of(checked_ids(rows, count)) if rows else self._parts.whole
        self._check_batch(
            tensordict, "rand_action", part.schema.outcome.batch_size if rows else None
        )
        return trees.write_into(tensordict, self._results.random_actions(part))

    @exclusive
    def set_seed(self, seed: int) -> int:
        """Seed row i with ``seed + i``, and return the first seed that was not used.

        Gymnasium rows take a seed only in a reset, so theirs waits for their next `reset`.
        """
        self._engine.check_open()
        seeds = row_seeds(seed, self._engine.num_rows, self._seed_stride)
        self._rows.set_seeds(seeds)
        self._seed_actions(seeds)
        return max((seed + self._seed_stride for seed in seeds if seed is not None), default=0)

    def fake_tensordict(self) -> TensorDictBase:
        return self._results.fake()

    @exclusive
    def state_dict(self) -> dict[str, Any]:
        self._engine.check_at_rest("save the state")
        return snapshot.sealed(
            "BatchedEnv",
            leaves=self._results.signature(),
            **self._results.save(running=self._engine.ready),
            rows=self._rows.save(),
            carried=sorted(self._carried),
            action_generator=self._generator.bit_generator.state,
        )

    @exclusive
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        fields = ("leaves", "rows", "state", "is_init", "carried", "action_generator")
        snapshot.check_seal(state_dict, "BatchedEnv", *fields)
        self._engine.check_open()
        rows, state = state_dict["rows"], state_dict["state"]
        snapshot.check_rows(state_dict, self._engine.num_rows, self._results.signature())
        self._engine.drain()
        self._results.link.release()
        self._untouched = False
        differences = self._rows.load(rows, running=state is not None)
        if state is None:
            self._engine.require_reset("the state dict was saved from an env that needed a reset")
        elif not self._engine.restarts and any("lost" in row for row in rows):
            self._engine.require_reset(
                "the state dict holds a row's failure, which only on_failure='restart' can report"
            )
        self._results.load(state_dict)
        self._carry([tuple(path) for path in state_dict["carried"]])
        self._generator.bit_generator.state = state_dict["action_generator"]
        if rows := [row for row, lines in enumerate(differences) if lines]:
            warnings.warn(
                f"The state dict is of rows that were built differently ({len(rows)} of them). "
                f"In row {rows[0]}: {'; '.join(differences[rows[0]])}.",
                stacklevel=3,
            )

    @exclusive
    def to(self, device: torch.device | str | int) -> Self:
        """Return later results on `device`. The rows stay where they are."""
        target = usable_device(device)
        self._results.move_to(target)
        self._recipe.device = target
        return self

    def close(self) -> None:
        """Close every row and end the workers. It may be repeated."""
        try:
            self._results.link.release()
        finally:
            self._engine.close()

    def as_torchrl(self) -> Any:
        """The same env as a TorchRL ``EnvBase``. Closing either closes both."""
        if find_spec("torchrl") is None:
            raise ModuleNotFoundError(
                "as_torchrl() needs the extra `torchrl`: pip install 'vecspec[torchrl]'",
                name="torchrl",
            )
        from vecspec.reference.batched.torchrl_env import TorchRLEnv

        return TorchRLEnv(self)

    def _seed_actions(self, seeds: Sequence[int | None]) -> None:
        if entropy := [seed for seed in seeds if seed is not None]:
            seeded = np.random.default_rng([_ACTION_STREAM, *entropy])
            self._generator.bit_generator.state = seeded.bit_generator.state
