"""Gymnasium rows, seen as TensorDict leaves."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, compress
from typing import Any, TypeAlias

import cloudpickle
import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray
from tensordict import TensorDict, TensorDictBase
from torch import Tensor

from vecspec.reference.batched import gymnasium_state, trees
from vecspec.reference.batched.gymnasium_objects import GymnasiumObjects
from vecspec.reference.batched.keys import FLAGS, Key, Path, as_path
from vecspec.reference.batched.layout import Leaf, layout_of
from vecspec.reference.batched.objects import Values
from vecspec.reference.batched.rows import Given, ResetKeywords, ResetRequest, selects_any
from vecspec.reference.batched.sampling import drawer
from vecspec.reference.batched.schema import Schema
from vecspec.reference.batched.streams import CPU
from vecspec.reference.engine.batch import Engine
from vecspec.reference.engine.gym_rows import GymRows
from vecspec.reference.engine.gym_runner import Autoreset
from vecspec.reference.engine.leaves import ArrayLeaf, Branch, Node, ObjectLeaf, name_leaf
from vecspec.reference.engine.trees import Tree

InfoKeys: TypeAlias = Iterable[Key] | Mapping[Key, ArrayLike]
Array: TypeAlias = NDArray[Any]
_MODES = {False: Autoreset.DISABLED, True: Autoreset.SAME_STEP}


class GymnasiumRows:
    """`Rows` on the engine's own runner, so that these workers never load torch."""

    buffer_device = CPU

    def __init__(
        self, engine: Engine, infos: Sequence[ArrayLeaf], generator: np.random.Generator
    ) -> None:
        self._engine, self._infos, self._generator = engine, infos, generator
        self._rows = rows = GymRows(engine, numeric_infos=infos, keep_infos=False)
        engine.prepare("apply", gymnasium_state.note_built)
        count, buffers = engine.num_rows, rows.buffers
        self._dense = rows.observations.alike and rows.actions.alike
        self.objects = GymnasiumObjects(rows) if GymnasiumObjects.needed_by(rows) else None
        self.devices, self._every_row = [CPU] * count, range(count)
        self.ended, self.failed = False, buffers["failed"] if engine.restarts else None
        self._autoresets = np.zeros(count, bool)
        self._pending_seeds: list[int | None] = [None] * count

        # The engine's flags and reward, in the form that the results have.
        self._raw_reward = buffers["reward"]
        self._terminated, self._truncated = buffers["terminated"], buffers["truncated"]
        self._reward = np.zeros(count, np.float32)
        self._done = np.zeros(count, bool)
        self._no_flags = self._done.tobytes()
        self._state_flags = np.zeros((len(FLAGS), count), bool)
        self._step_flags = self._done, self._terminated, self._truncated
        columns = {"reward": self._reward, **dict(zip(FLAGS, self._step_flags, strict=True))}

        outcome = self._views(rows.observations, "info", columns)
        final = self._views(rows.final_observations, "final_info", columns)
        flags = dict(zip(FLAGS, self._state_flags, strict=True))
        state = self._views(rows.observations, "info", flags)
        actions = self._views(rows.actions, None, {})
        self.schema = schema = Schema(
            layout_of(outcome),
            layout_of(actions),
            frozenset(path for path, _ in trees.leaves(actions)),
            frozenset({("reward",)}),
            frozenset((flag,) for flag in FLAGS),
        )
        self.inputs, self.state = schema.inputs.gather(actions), schema.state.gather(state)
        self._outcome, self._final = schema.outcome.gather(outcome), schema.outcome.gather(final)
        # The final and the latest values: by row, or under None if each leaf spans all rows.
        self._final_pairs: dict[object, list[tuple[Array, Array]]] = defaultdict(list)
        for leaf, last, now in zip(
            schema.outcome.leaves(), self._final, self._outcome, strict=True
        ):
            if leaf.path[0] in columns or not now.numel():
                continue
            if self._dense:
                self._final_pairs[None].append((_item_a_row(last), _item_a_row(now)))
            else:
                self._final_pairs[leaf.place[0]].append((last.numpy(), now.numpy()))
        self._draws = [
            drawer(self.spaces_of(leaf), leaf, generator) for leaf in schema.inputs.leaves()
        ]

    def reset(self, request: ResetRequest) -> None:
        chosen, pending = [selects_any(mask) for mask in request.masks], self._pending_seeds
        asked = [*map(_seed_and_options, request.options, request.seeds)]
        seeds = [old if new is None else new for old, (new, _) in zip(pending, asked, strict=True)]
        self._rows.reset(seeds, chosen, row_options=[options for _, options in asked])
        self._pending_seeds = [None if c else s for s, c in zip(pending, chosen, strict=True)]
        self._state_flags[:, chosen] = False
        if self.objects:
            self.objects.observe(compress(range(len(chosen)), chosen), restarted=())

    def step(self, given: Given, *, autoreset: bool) -> list[Tensor]:
        every_row, objects = self._every_row, self.objects
        actions = objects.actions(every_row, given.objects) if objects else None
        self._rows.step(_MODES[autoreset], actions)
        self._reward[:] = self._raw_reward
        done = np.logical_or(self._terminated, self._truncated, self._done)
        self.ended = ended = done.tobytes() != self._no_flags
        if ended and not autoreset:
            self._state_flags[:] = self._step_flags
        else:
            self._state_flags.fill(False)
        if objects:
            objects.observe(every_row, set(np.flatnonzero(done).tolist()) if autoreset else ())
        return self._with_finals(~done) if ended and autoreset else self._outcome

    def send(self, rows: list[int], given: Given, *, autoreset: bool) -> None:
        actions = self.objects.actions(rows, given.objects) if self.objects else None
        self._rows.send(rows, _MODES[autoreset], actions)
        self._autoresets[rows] = autoreset

    def recv(self, *wanted: Any) -> tuple[list[int], list[Tensor]]:
        rows = list(self._rows.recv(*wanted))
        index = np.array(rows)
        self._reward[index] = self._raw_reward[index]
        self._done[index] = done = self._terminated[index] | self._truncated[index]
        self.ended, autoresets = bool(done.any()), self._autoresets[index]
        restarted = done & autoresets
        for own, flag in zip(self._state_flags, self._step_flags, strict=True):
            own[index] = flag[index] & ~autoresets
        if self.objects:
            self.objects.observe(rows, set(index[restarted].tolist()))
        if not restarted.any():
            return rows, self._outcome
        others = np.zeros_like(self._done)
        others[index] = ~restarted
        return rows, self._with_finals(others)

    def _with_finals(self, others: Array) -> list[Tensor]:
        """The final buffers, with the `others` added to the rows that restarted."""
        if self._dense:
            for final, now in self._final_pairs[None]:
                np.copyto(final, now, "no", others)
        else:
            for row in np.flatnonzero(others):
                for final, now in self._final_pairs[row]:
                    final[...] = now
        return self._final

    def sample(self) -> tuple[list[Tensor], Sequence[Values]]:
        tensors = [torch.from_numpy(draw()) for draw in self._draws]
        return tensors, self.objects.sample(self._generator) if self.objects else ()

    def set_seeds(self, seeds: Sequence[int | None]) -> None:
        self._pending_seeds = list(seeds)

    def save(self) -> list[Any]:
        exported = self._rows.gather("export", gymnasium_state.save)
        return [
            {**saved, "pending_seed": seed}
            | ({"lost": cloudpickle.dumps(loss)} if loss and loss[0] else {})
            for (saved, _, loss), seed in zip(exported, self._pending_seeds, strict=True)
        ]

    def load(self, saved: Sequence[Any], *, running: bool) -> list[list[str]]:
        losses = [pickle.loads(row["lost"]) if "lost" in row else None for row in saved]
        run = partial(self._engine.reset, every_row=True) if running else self._engine.run
        differences = run("restore", gymnasium_state.load, per_row=(saved, losses))
        self._pending_seeds = [row["pending_seed"] for row in saved]
        return list(chain.from_iterable(differences))

    def spaces_of(self, leaf: Leaf) -> list[spaces.Space[Any]]:
        """The space of an action or observation leaf, in each row that the leaf spans."""
        row, (root, *names) = leaf.place[0], leaf.path
        described = self._rows.descriptions
        found = []
        for description in described if isinstance(row, str) else [described[row]]:
            space = getattr(description, f"{root}_space")
            for name in names:
                parts = space.spaces
                items = parts.items() if isinstance(parts, Mapping) else enumerate(parts)
                space = next(part for key, part in items if str(key) == name)
            found.append(space)
        return found

    def _views(self, tree: Tree, infos: str | None, columns: dict[str, Array]) -> TensorDictBase:
        """A TensorDict that views the buffers: those of `tree`, the infos, and [N] columns."""
        buffers, root = self._rows.buffers, "observation" if infos else "action"
        shared: dict[Path, Array] = {(name,): column[:, None] for name, column in columns.items()}
        for leaf in self._infos if infos else ():
            values, present = buffers[infos, leaf.path], buffers[infos, leaf.path, "present"]
            shared["info", *leaf.path] = values if leaf.shape else values[:, None]
            shared["info", *leaf.path[:-1], f"_{leaf.path[-1]}"] = present[:, None]

        def part(rows: range) -> TensorDictBase:
            def view(node: Node) -> Any:
                if isinstance(node, Branch):
                    return entries(node.children)
                return _as_tensor(
                    tree.view(buffers, rows, node), name_leaf(root, node.path), rows.start
                )

            def entries(nodes: dict[Any, Node]) -> dict[str, Any]:
                kept = {key: it for key, it in nodes.items() if not isinstance(it, ObjectLeaf)}
                return {str(key): view(node) for key, node in kept.items()}

            data = TensorDict(entries({root: tree.group_of(rows.start).node}), [len(rows)], CPU)
            for path, array in shared.items():
                data.set(path, _as_tensor(array[rows.start : rows.stop], str(path), rows.start))
            return data

        count = self._engine.num_rows
        if self._dense:
            return part(range(count))
        return trees.lazy_stack([part(range(row, row + 1))[0] for row in range(count)], 0)


def info_leaves(info_keys: InfoKeys) -> list[ArrayLeaf]:
    if isinstance(info_keys, str):
        raise TypeError(f"info_keys takes a list of keys: write info_keys=[{info_keys!r}].")
    examples = info_keys if isinstance(info_keys, Mapping) else dict.fromkeys(info_keys, 0.0)
    found = []
    for key, example in examples.items():
        array = np.asarray(example)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"The example for the info {key!r} must be numeric, not {example!r}.")
        found.append(ArrayLeaf(as_path(key), array.shape, array.dtype))
    return found


def _seed_and_options(options: dict[str, Any] | None, seed: int | None) -> tuple[Any, Any]:
    if not isinstance(options, ResetKeywords):
        return seed, options
    if others := [name for name in options if name not in ("seed", "options")]:
        raise TypeError(
            f"Gymnasium rows take no keywords {others} in a reset. Pass them as options={{...}}."
        )
    return options.get("seed", seed), options.get("options")


def _item_a_row(buffer: Tensor) -> Array:
    """View each row as one item, so that a copy under a mask over the rows moves whole rows."""
    rows = buffer.view(len(buffer), -1).numpy()
    return rows.view(f"V{rows[0].nbytes}")[:, 0]


def _as_tensor(array: Array, name: str, row: int) -> Tensor:
    # By size, since `longdouble` is the same type as float64 on some machines.
    if array.dtype.itemsize > 8:
        raise TypeError(
            f"{name} of row {row} has dtype {array.dtype}, which no tensor can hold. Declare it "
            "with at most 64 bits, or use GymVectorEnv."
        )
    return torch.from_numpy(array)
