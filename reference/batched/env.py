"""`BatchedEnv`: the engine's TensorDict face."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import masks, snapshot, trees
from vecspec.reference.batched.done_groups import DoneGroups
from vecspec.reference.batched.gymnasium_rows import GymnasiumRows, InfoKeys, info_leaves
from vecspec.reference.batched.inputs import Inputs
from vecspec.reference.batched.interface import Seed, TensorDictEnv
from vecspec.reference.batched.keys import Key, listed
from vecspec.reference.batched.results import Results
from vecspec.reference.batched.rows import (
    GYMNASIUM,
    Held,
    ResetKeywords,
    ResetRequest,
    Rows,
    call_if,
    kind_of,
)
from vecspec.reference.batched.schema import by_row
from vecspec.reference.batched.streams import CPU, usable_device
from vecspec.reference.batched.tensordict_rows import TensorDictRows
from vecspec.reference.engine.batch import Engine
from vecspec.reference.engine.gym_rows import row_seeds
from vecspec.reference.engine.gym_runner import GymRunner
from vecspec.reference.engine.leaves import ArrayLeaf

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
        self._wanted = None if device is None else usable_device(device)
        self._infos, self._marks_starts = info_leaves(info_keys), is_init
        self._generator = np.random.default_rng()
        self._env_fns = list(env_fns) if isinstance(env_fns, Iterable) else env_fns
        self._start_engine = partial(
            Engine,
            runner_type=GymRunner,
            num_workers=num_workers,
            timeout=timeout,
            buffer_dir=buffer_dir,
            worker_threads=worker_threads,
        )
        self._build(self._env_fns)

    def _build(self, env_fns: Sequence[Callable[[], Any]]) -> None:
        with torch.inference_mode(False):  # or the buffers could not be written outside it
            self._engine = self._start_engine(env_fns)
            try:
                self._rows = rows = _rows_of(
                    self._engine, self._wanted, self._infos, self._generator
                )
                device = self._wanted or rows.devices[0]
                self._results = Results(rows, device, is_init=self._marks_starts)
            except BaseException:
                self._engine.abandon()
                raise
        self._groups, self._inputs = DoneGroups(rows.schema), Inputs(rows)
        self._schemas = [rows.schema, *([rows.objects.schema] if rows.objects else [])]
        # A row that is a batch itself may use a seed for each of its elements.
        self._seed_stride = max(self.batch_size[1:].numel(), 1)
        self._untouched = True

    def _rebuild(self, keywords: Sequence[dict[str, Any]]) -> None:
        """Close the rows and build them again, as TorchRL does with a batch that is used again."""
        self.close()
        self._forget_keys()
        pairs = zip(self._env_fns, keywords, strict=True)
        self._build([partial(env_fn, **own) if own else env_fn for env_fn, own in pairs])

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
        return listed([*paths, *self._results.added])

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
            self._check_batch(tensordict, "reset")
            chosen = groups.read(tensordict)
        # Beside a mask lies the end of the old episode, which a row must not start from.
        asked = chosen is None or any(isinstance(it, ResetKeywords) for it in options)
        found = self._inputs.for_reset(tensordict, whole_state=asked)
        every_row = chosen is None or groups.selects_all(chosen)
        each = [None] * count if chosen is None else by_row(groups.layout, chosen, range(count))
        given = self._inputs.send(found, results.link, results.device)
        self._rows.reset(ResetRequest(each, seeds, options, given, every_row))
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

    def step(self, tensordict: TensorDictBase) -> TensorDictBase:
        root, buffers = self._advance(tensordict, autoreset=False)
        return self._transition(root, self._results.after_step(buffers))

    def _step_rows(self, tensordict: TensorDictBase, rows: list[int]) -> TensorDictBase:
        from vecspec.reference.batched.torchrl_views import View

        held = sorted(set(range(self._engine.num_rows)) - set(rows))
        root, buffers = self._advance(
            trees.merged(
                self.fake_tensordict().exclude("next"), View(self, rows).padded(tensordict)
            ),
            autoreset=False,
            held=held,
        )
        taken: TensorDictBase = trees.taken(
            self._transition(root, self._results.after_step(buffers)), rows
        )
        return taken

    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        root, buffers = self._advance(tensordict, autoreset=True)
        outcome, state = self._results.after_autoreset(buffers, self._flags)
        transition = self._transition(root, outcome)

        kept = trees.without(root, self._replaced)
        if self._carried:
            written = trees.only(transition.get("next"), self._carried_tree)
            written = trees.mapped(written, lambda leaf: leaf.clone(), self.device)
            kept = trees.merged(kept, written)
            if self._rows.ended:
                kept = masks.zeroed(kept, self._carried_tree, masks.end_masks(outcome, self._flags))
        return transition, trees.merged(kept, state)

    def rand_action(self, tensordict: TensorDictBase | None = None) -> TensorDictBase:
        self._engine.check_open()
        if tensordict is not None:
            self._check_batch(tensordict, "rand_action")
        actions = self._results.random_actions()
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
        return self._results.fake()

    def state_dict(self) -> dict[str, Any]:
        self._engine.check_open()
        return snapshot.sealed(
            "BatchedEnv",
            leaves=self._results.signature(),
            **self._results.save(running=self._engine.ready),
            rows=self._rows.save(),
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
        saved, own = set(state_dict["leaves"]), set(self._results.signature())
        if saved != own:
            raise ValueError(
                f"The state dict is of other rows: it has {sorted(saved - own)} where this env "
                f"has {sorted(own - saved)}."
            )
        self._results.link.release()
        self._untouched = False
        differences = self._rows.load(rows, running=state is not None)
        if state is None:
            self._engine.require_reset("the state dict was saved from an env that needed a reset")
        self._results.load(state_dict)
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
        self._results.move_to(target)
        self._wanted = target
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
        if name.startswith("_") or hasattr(type(self), name):
            raise AttributeError(f"BatchedEnv has no attribute {name!r}")
        return self._look_up(name, range(self._engine.num_rows))

    def _look_up(self, name: str, rows: Sequence[int]) -> Any:
        """An attribute of those rows as a list, or a function that calls it if it is a method."""
        if self._engine.closed:
            raise AttributeError(f"BatchedEnv has no attribute {name!r} (it is closed)")
        found = list(chain.from_iterable(self._engine.run("look_up", name)))
        if not any(is_method for is_method, _ in found):
            return [found[row][1] for row in rows]

        def call(*args: Any, **kwargs: Any) -> list[Any]:
            wanted = [*map(set(rows).__contains__, range(len(found)))]
            results = self._apply(partial(call_if, name, args, kwargs), wanted)
            return [results[row] for row in rows]

        return call

    def _apply(self, function: Callable[..., Any], *per_row: Sequence[Any]) -> list[Any]:
        return list(chain.from_iterable(self._engine.run("apply", function, per_row=per_row)))

    def _advance(
        self, tensordict: TensorDictBase, *, autoreset: bool, held: Held = ()
    ) -> tuple[TensorDictBase, list[Tensor]]:
        """Step the rows. Return the root of the transition, and the buffers of its outcome."""
        self._engine.check_ready()
        self._check_batch(tensordict, "step")
        found, device = self._inputs.for_step(tensordict), self.device
        given = self._inputs.send(found, self._results.link, device)
        root = trees.moved(trees.without(tensordict, self._masks), device)
        root = trees.merged(root, self._inputs.actions_in(found, tensordict, device))
        return root, self._rows.step(given, autoreset=autoreset, held=held)

    def _has_ended(self, transition: TensorDictBase) -> bool:
        return self._rows.ended

    def _seed_actions(self, seeds: Sequence[int | None]) -> None:
        if entropy := [seed for seed in seeds if seed is not None]:
            seeded = np.random.default_rng([_ACTION_STREAM, *entropy])
            self._generator.bit_generator.state = seeded.bit_generator.state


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
