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
from torch import Tensor

from vecspec.reference.batched import masks, snapshot, trees
from vecspec.reference.batched.done_groups import DoneGroups
from vecspec.reference.batched.flights import ENV_ID, Flights, ids_in, with_ids
from vecspec.reference.batched.gymnasium_rows import InfoKeys
from vecspec.reference.batched.inputs import Inputs
from vecspec.reference.batched.interface import Seed, TensorDictEnv
from vecspec.reference.batched.keys import Key, listed
from vecspec.reference.batched.parts import Part
from vecspec.reference.batched.recipe import Recipe
from vecspec.reference.batched.results import IS_INIT
from vecspec.reference.batched.row_access import RowAccess
from vecspec.reference.batched.rows import Given, ResetKeywords, ResetRequest, selected_rows
from vecspec.reference.batched.schema import by_row
from vecspec.reference.batched.streams import CPU, usable_device
from vecspec.reference.engine.gym_rows import row_seeds
from vecspec.reference.engine.options import NumWorkers, OnFailure
from vecspec.reference.engine.row_ids import checked_ids
from vecspec.reference.engine.turns import exclusive

# Keeps the stream of random actions apart from that of a row with the same seed.
_ACTION_STREAM = 0xAC7104


class BatchedEnv(RowAccess, TensorDictEnv):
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
        self._parts, self._groups = self._results.parts, DoneGroups(self._rows.schema)
        self._schemas = [it for it in (self._rows.schema, self._parts.whole.objects) if it]
        self._flights = Flights()
        self._forget_keys()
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
    def step(self, tensordict: TensorDictBase) -> TensorDictBase:
        root, buffers = self._advance(tensordict, autoreset=False)
        return self._transition(root, self._results.after_step(buffers))

    @exclusive
    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        root, buffers = self._advance(tensordict, autoreset=True)
        return self._conclude(root, buffers, self._parts.whole, ())

    @exclusive
    def send(
        self, tensordict: TensorDictBase, env_id: Any = None, *, autoreset: bool = True
    ) -> None:
        """Begin to step some rows, and return at once. `recv` gives the results.

        Args:
            tensordict: The state of those rows, with the action set.
            env_id: The rows. By default those of the ``"env_id"`` entry, or else the rows that
                were last returned, which after a reset are all.
            autoreset: Restart a row whose episode ends, as `step_and_maybe_reset` does.
        """
        if ENV_ID in self._outputs:
            raise ValueError(f"The rows have their own {ENV_ID!r}, which recv() would overwrite.")
        own = ids_in(tensordict)
        rows = self._engine.idle_rows(own if env_id is None else env_id)
        if own is not None and own != rows:
            raise ValueError(f"env_id is {rows}, but the TensorDict's {ENV_ID!r} is {own}.")
        self._send(tensordict, rows, autoreset=autoreset)

    @exclusive
    def recv(
        self, batch_size: int | None = None, timeout: float | None = None, env_id: Any = None
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """The transition and the next state of rows that were sent, both with their ``"env_id"``.

        Args:
            batch_size: Wait for the first so many rows to be ready. By default, for all in flight.
            timeout: The seconds after which to raise a `TimeoutError`, which loses nothing.
            env_id: Wait for just these rows, and return them in this order.
        """
        rows, transition, state = self._recv(batch_size, timeout, env_id)
        self._flights.used = True
        return with_ids(transition, rows), with_ids(state, rows)

    @exclusive
    def _step_rows(self, tensordict: TensorDictBase, rows: list[int]) -> TensorDictBase:
        """As `step`, for some of the rows."""
        self._send(tensordict, self._engine.idle_rows(rows), autoreset=False)
        return self._recv(None, None, rows)[1]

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

    def _check_whole(self, tensordict: TensorDictBase, call: str) -> None:
        self._check_batch(tensordict, call)
        if self._flights.used and (rows := ids_in(tensordict)) and rows != sorted(rows):
            raise ValueError(f"{call}() takes the rows in order, but {ENV_ID!r} is {rows}.")

    def _advance(
        self, tensordict: TensorDictBase, *, autoreset: bool
    ) -> tuple[TensorDictBase, list[Tensor]]:
        """Step the rows. Return the root of the transition, and the buffers of its outcome."""
        self._engine.check_ready()
        self._check_whole(tensordict, "step")
        root, given = self._hand_over(tensordict, self._parts.whole)
        return root, self._rows.step(given, autoreset=autoreset)

    def _send(self, tensordict: TensorDictBase, rows: list[int], *, autoreset: bool) -> None:
        size = torch.Size((len(rows), *self.batch_size[1:]))
        self._check_batch(tensordict, "send", size)
        if rows:
            root, given = self._hand_over(tensordict, self._parts.of(rows))
            self._flights.add(rows, root, autoreset=autoreset)
            self._rows.send(rows, given, autoreset=autoreset)

    def _recv(self, *wanted: Any) -> tuple[list[int], TensorDictBase, TensorDictBase]:
        rows, buffers = self._rows.recv(*wanted)
        root, staying = self._flights.take(rows, self.device)
        return rows, *self._conclude(root, buffers, self._parts.of(rows), staying)

    def _hand_over(self, tensordict: TensorDictBase, part: Part) -> tuple[TensorDictBase, Given]:
        """Fill the rows' inputs. Return the root of their transition, and what they were given."""
        device = self._results.device
        inputs = Inputs.for_step(tensordict, self._rows, part, device)
        root = trees.moved(trees.without(tensordict, self._masks), device)
        return trees.merged(root, inputs.actions(tensordict)), inputs.fill(self._results.link)

    def _conclude(
        self, root: TensorDictBase, buffers: list[Tensor], part: Part, staying: Sequence[int]
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """The transition and the next state. Ended rows have restarted, except those `staying`."""
        results = self._results
        outcome, state = results.outcome_and_state(buffers, part)
        transition = self._transition(root, outcome)
        kept = trees.pruned(root, self._replaced)
        if self._carried:
            written = trees.only(transition.get("next"), self._carried_tree)
            written = trees.mapped(written, lambda leaf: leaf.clone(), results.device)
            kept = written if kept is None else trees.merged(kept, written)
        if self._rows.ended and (self._carried or IS_INIT in results.added):
            restarted = masks.end_masks(outcome, self._flags)
            if staying:
                restarted = masks.zeroed(restarted, self._masks, masks.of_rows(outcome, staying))
            if self._carried and kept is not None:
                kept = masks.zeroed(kept, self._carried_tree, restarted)
            if IS_INIT in results.added:
                results.mark_starts(state, part, restarted)
        return transition, state if kept is None else trees.merged(kept, state)

    def _has_ended(self, transition: TensorDictBase) -> bool:
        return self._rows.ended

    def _seed_actions(self, seeds: Sequence[int | None]) -> None:
        if entropy := [seed for seed in seeds if seed is not None]:
            seeded = np.random.default_rng([_ACTION_STREAM, *entropy])
            self._generator.bit_generator.state = seeded.bit_generator.state
