"""`BatchedEnv`: the engine's TensorDict face."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from gymnasium.error import ResetNeeded
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import masks, snapshot, trees
from vecspec.reference.batched.done_groups import DoneGroups
from vecspec.reference.batched.gymnasium_rows import GymnasiumRows, InfoKeys, info_leaves
from vecspec.reference.batched.inputs import Inputs
from vecspec.reference.batched.interface import Seed, TensorDictEnv
from vecspec.reference.batched.keys import Key, listed
from vecspec.reference.batched.layout import zeros
from vecspec.reference.batched.rows import (
    GYMNASIUM,
    Held,
    ResetKeywords,
    ResetRequest,
    Rows,
    kind_of,
)
from vecspec.reference.batched.schema import by_row
from vecspec.reference.batched.streams import CPU, usable_device
from vecspec.reference.batched.tensordict_rows import TensorDictRows
from vecspec.reference.batched.transfer import link_between
from vecspec.reference.engine.batch import Engine
from vecspec.reference.engine.gym_rows import row_seeds
from vecspec.reference.engine.gym_runner import GymRunner
from vecspec.reference.engine.leaves import ArrayLeaf

IS_INIT = "is_init"
# Keeps the stream of random actions apart from that of a row with the same seed.
_ACTION_STREAM = 0xAC7104


class BatchedEnv(TensorDictEnv):
    """Many envs stepped as one, with TensorDicts in and out.

    Rows that are alike come back dense. Rows that differ in keys, shapes or dtypes come back as a
    lazy stack. A name that the batch does not have is looked up on the rows.

    Args:
        env_fns: One constructor for each row. All build Gymnasium envs, or all TensorDict envs.
        num_workers: 0 steps the rows in this process, a number starts that many worker
            processes, and None chooses for speed.
        device: Where results are. By default, where the rows are.
        timeout: The seconds that a worker may take over one call before it is ended.
        buffer_dir: A folder for a memory-mapped file, to use in place of shared memory.
        info_keys: Numeric infos of Gymnasium rows to return under ``"info"``: a list of keys for
            float64 scalars, or a mapping from each key to an example of its value.
        is_init: Add an ``"is_init"`` flag that marks the first state of each episode.
        worker_threads: The compute threads of each worker.
    """

    def __init__(
        self,
        env_fns: Iterable[Callable[[], Any]],
        *,
        num_workers: int | None = None,
        device: torch.device | str | int | None = None,
        timeout: float | None = None,
        buffer_dir: str | os.PathLike[str] | None = None,
        info_keys: InfoKeys = (),
        is_init: bool = False,
        worker_threads: int = 1,
    ) -> None:
        super().__init__()
        wanted = None if device is None else usable_device(device)
        infos = info_leaves(info_keys)
        self._generator = np.random.default_rng()
        with torch.inference_mode(False):  # or the buffers could not be written outside it
            self._engine = Engine(
                env_fns,
                GymRunner,
                num_workers=num_workers,
                timeout=timeout,
                buffer_dir=buffer_dir,
                worker_threads=worker_threads,
            )
            try:
                self._bind(_rows_of(self._engine, wanted, infos, self._generator), wanted, is_init)
            except BaseException:
                self._engine.abandon()
                raise

    def _bind(self, rows: Rows, device: torch.device | None, is_init: bool) -> None:
        self._rows, self._schema = rows, rows.schema
        self._device = device or rows.devices[0]
        self._link = link_between(rows.buffer_device, self._device)
        self._groups = DoneGroups(rows.schema)
        self._inputs = Inputs(rows)
        # A row that is a batch itself may use a seed for each of its elements.
        self._seed_stride = max(self.batch_size[1:].numel(), 1)
        if is_init and (IS_INIT,) in rows.schema.observation_paths:
            raise ValueError(f"The rows have their own {IS_INIT!r}. Leave out is_init=True.")
        self._is_init = self._uniform_flag(True) if is_init else None

    @property
    def batch_size(self) -> torch.Size:
        return self._schema.outcome.batch_size

    @property
    def device(self) -> torch.device:
        return self._device

    @property
    def batch_locked(self) -> bool:
        return True

    @property
    def num_workers(self) -> int:
        """How many worker processes there are."""
        return len(self._engine.worker_pids)

    @property
    def observation_keys(self) -> list[Key]:
        extra = [] if self._is_init is None else [(IS_INIT,)]
        return listed([*self._schema.observation_paths, *extra])

    @property
    def state_keys(self) -> list[Key]:
        return listed(self._schema.state_paths)

    @property
    def action_keys(self) -> list[Key]:
        return listed(self._schema.action_paths)

    @property
    def reward_keys(self) -> list[Key]:
        return listed(self._schema.reward_paths)

    @property
    def done_keys(self) -> list[Key]:
        return listed(self._schema.done_paths)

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
        self._engine.check_open()
        count, groups = self._engine.num_rows, self._groups
        seeds = row_seeds(seed, count, self._seed_stride)
        chosen = None
        if tensordict is not None:
            self._check_batch(tensordict, "reset")
            chosen = groups.read(tensordict)
        # Beside a mask lies the end of the old episode, which a row must not start from.
        asked = chosen is None or isinstance(options, ResetKeywords)
        values = self._inputs.for_reset(tensordict, whole_state=asked)
        every_row = chosen is None or groups.selects_all(chosen)
        each = [None] * count if chosen is None else by_row(groups.layout, chosen, range(count))
        given = self._inputs.send(values, self._link, self._device)
        self._rows.reset(ResetRequest(each, seeds, options, given, every_row))
        if every_row:
            self._seed_actions(seeds)

        state = self._schema.state.build(iter(self._link.deliver(self._rows.state)), self._device)
        selection = None if chosen is None else groups.as_tensordict(chosen, CPU)
        if self._is_init is not None:
            fresh = self._uniform_flag(True) if selection is None else self._as_flag(selection)
            self._mark_starts(state, fresh | self._is_init)
        if tensordict is None:
            return state
        kept = trees.moved(trees.without(tensordict, self._spent), self._device)
        if self._carried:
            kept = masks.zeroed(kept, self._carried_tree, selection)
        return trees.merged(kept, state)

    def step(self, tensordict: TensorDictBase) -> TensorDictBase:
        return self._step(tensordict, held=())

    def _step(self, tensordict: TensorDictBase, held: Held) -> TensorDictBase:
        root, buffers = self._advance(tensordict, autoreset=False, held=held)
        outcome = self._schema.outcome.build(iter(self._link.deliver(buffers)), self._device)
        if self._is_init is not None:
            self._mark_starts(outcome, self._uniform_flag(False))
        return self._transition(root, outcome)

    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        root, buffers = self._advance(tensordict, autoreset=True)
        values = iter(self._link.deliver(buffers + self._rows.state))
        outcome = self._schema.outcome.build(values, self._device)
        state = self._schema.state.build(values, self._device)
        if self._is_init is not None:
            outcome.set(IS_INIT, self._uniform_flag(False))
            self._mark_starts(state, self._as_flag(masks.end_masks(outcome, self._flags)))
        transition = self._transition(root, outcome)

        kept = trees.without(root, self._replaced)
        if self._carried:
            written = trees.only(transition.get("next"), self._carried_tree)
            written = trees.mapped(written, lambda leaf: leaf.clone(), self._device)
            kept = trees.merged(kept, written)
            if self._rows.ended:
                kept = masks.zeroed(kept, self._carried_tree, masks.end_masks(outcome, self._flags))
        return transition, trees.merged(kept, state)

    def rand_action(self, tensordict: TensorDictBase | None = None) -> TensorDictBase:
        self._engine.check_open()
        if tensordict is not None:
            self._check_batch(tensordict, "rand_action")
        self._link.release()
        values = self._link.deliver(self._rows.sample())
        actions = self._schema.actions.build(iter(values), self._device)
        return actions if tensordict is None else trees.write_into(tensordict, actions)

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
        schema, device = self._schema, self._device
        state, outcome = zeros(schema.state, device), zeros(schema.outcome, device)
        for part in (state, outcome) if self._is_init is not None else ():
            part.set(IS_INIT, self._uniform_flag(False))
        inputs = trees.without(zeros(schema.inputs, device), {"next": None})
        return trees.with_entry(trees.merged(inputs, state), "next", outcome)

    def state_dict(self) -> dict[str, Any]:
        try:
            self._engine.check_ready()
            self._link.release()
            state = link_between(self._rows.buffer_device, CPU).deliver(self._rows.state)
        except ResetNeeded:
            state = None
        is_init = self._is_init
        return snapshot.sealed(
            "BatchedEnv",
            leaves=self._signature(),
            rows=self._rows.save(),
            state=state,
            is_init=None if is_init is None or is_init.is_meta else is_init.to(CPU, copy=True),
            carried=sorted(self._carried),
            action_generator=self._generator.bit_generator.state,
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        fields = ("leaves", "rows", "state", "is_init", "carried", "action_generator")
        snapshot.check_seal(state_dict, "BatchedEnv", *fields)
        self._engine.check_open()
        rows, state = state_dict["rows"], state_dict["state"]
        if len(rows) != self._engine.num_rows:
            raise ValueError(
                f"The state dict has {len(rows)} rows, but this env has {self._engine.num_rows}."
            )
        saved, own = set(state_dict["leaves"]), set(self._signature())
        if saved != own:
            raise ValueError(
                f"The state dict is of other rows: it has {sorted(saved - own)} where this env "
                f"has {sorted(own - saved)}."
            )
        self._link.release()
        differences = self._rows.load(rows, running=state is not None)
        if state is None:
            self._engine.require_reset("the state dict was saved from an env that needed a reset")
        else:
            self._link.collect(self._rows.state, state)
        if self._is_init is not None and state_dict["is_init"] is not None:
            self._is_init = state_dict["is_init"].to(self._device, copy=True)
        self._carry([tuple(path) for path in state_dict["carried"]])
        self._generator.bit_generator.state = state_dict["action_generator"]
        if rows := [row for row, lines in enumerate(differences) if lines]:
            warnings.warn(
                f"The state dict is of rows that were built differently ({len(rows)} of them). "
                f"In row {rows[0]}: {'; '.join(differences[rows[0]])}.",
                stacklevel=2,
            )

    def to(self, device: torch.device | str | int) -> Self:
        """Return later results on `device`. The rows stay where they are."""
        target = usable_device(device)
        if target.type != "meta" and any(row.type == "meta" for row in self._rows.devices):
            raise ValueError(f"Rows on the meta device have no values to move to {target}.")
        self._link.release()
        self._link, self._device = link_between(self._rows.buffer_device, target), target
        if (old := self._is_init) is not None:
            self._is_init = self._uniform_flag(False) if old.is_meta else old.to(target)
        return self

    def close(self) -> None:
        """Close every row and end the workers. It may be repeated."""
        try:
            self._link.release()
        finally:
            self._engine.close()

    def as_torchrl(self) -> Any:
        """The same env as a TorchRL ``EnvBase``. Closing either closes both."""
        from vecspec.reference.batched.torchrl_env import TorchRLEnv

        return TorchRLEnv(self, self._rows, self._step)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each row, or read the attribute if it is not callable."""
        return tuple(chain.from_iterable(self._engine.run("call", name, args, kwargs)))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each row."""
        return tuple(chain.from_iterable(self._engine.run("get_attr", name)))

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each row. A list or tuple has an item for each; else all get it."""
        self._engine.set_attr(name, values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(type(self), name) or self._engine.closed:
            closed = "" if name.startswith("_") or not self._engine.closed else " (it is closed)"
            raise AttributeError(f"BatchedEnv has no attribute {name!r}{closed}")
        found = list(chain.from_iterable(self._engine.run("look_up", name)))
        if any(is_method for is_method, _ in found):
            return lambda *args, **kwargs: list(self.call(name, *args, **kwargs))
        return [value for _, value in found]

    def _advance(
        self, tensordict: TensorDictBase, *, autoreset: bool, held: Held = ()
    ) -> tuple[TensorDictBase, list[Tensor]]:
        """Step the rows. Return the root of the transition, and the buffers of its outcome."""
        self._engine.check_ready()
        self._check_batch(tensordict, "step")
        values = self._inputs.for_step(tensordict)
        # Copies, so that a policy may reuse its output without rewriting earlier transitions.
        actions = [value.to(self._device, copy=True) for value in self._inputs.actions_in(values)]
        root = trees.moved(trees.without(tensordict, self._masks), self._device)
        root = trees.merged(root, self._schema.actions.build(iter(actions), self._device))
        given = self._inputs.send(values, self._link, self._device)
        return root, self._rows.step(given, autoreset=autoreset, held=held)

    def _has_ended(self, transition: TensorDictBase) -> bool:
        return self._rows.ended

    def _seed_actions(self, seeds: Sequence[int | None]) -> None:
        if entropy := [seed for seed in seeds if seed is not None]:
            seeded = np.random.default_rng([_ACTION_STREAM, *entropy])
            self._generator.bit_generator.state = seeded.bit_generator.state

    def _signature(self) -> list[str]:
        """The leaves as a state dict spells them, which is part of its format."""
        return [
            f"{'/'.join(map(str, leaf.place))}: {leaf.dtype} {list(leaf.shape)}"
            for leaf in self._schema.state.leaves()
        ]

    def _uniform_flag(self, value: bool) -> Tensor:
        return torch.full((*self.batch_size, 1), value, device=self._device)

    def _as_flag(self, selection: TensorDictBase) -> Tensor:
        return masks.selected(selection).unsqueeze(-1).to(self._device)

    def _mark_starts(self, state: TensorDictBase, starts: Tensor) -> None:
        self._is_init = starts
        state.set(IS_INIT, starts.clone())


def _rows_of(
    engine: Engine,
    device: torch.device | None,
    infos: Sequence[ArrayLeaf],
    generator: np.random.Generator,
) -> Rows:
    kinds = list(chain.from_iterable(engine.run("apply", kind_of)))
    if (odd := next((row for row, kind in enumerate(kinds) if kind != kinds[0]), None)) is not None:
        raise TypeError(
            f"Row 0 is a {kinds[0]} env, but row {odd} is a {kinds[odd]} env. "
            "The rows of one batch must be of one kind."
        )
    if kinds[0] == GYMNASIUM:
        return GymnasiumRows(engine, infos, generator)
    if infos:
        raise ValueError("info_keys is for Gymnasium rows. TensorDict rows keep their own keys.")
    return TensorDictRows(engine, device, generator)
