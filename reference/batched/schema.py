"""What a row, or a whole batch, takes and returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import FLAGS, Path, as_path, covers, key_tree, listed
from vecspec.reference.batched.layout import Layout, Leaf, batched, filtered, layout_of, rebuilt
from vecspec.reference.engine.leaves import ArrayLeaf, cast_exactly, conform

T = TypeVar("T")


@dataclass(frozen=True)
class Schema:
    outcome: Layout
    """What a step returns under "next"."""
    inputs: Layout
    """What a step reads: the actions, and optionally the entries that rows keep their state in."""
    action_paths: frozenset[Path]
    reward_paths: frozenset[Path]
    done_paths: frozenset[Path]

    @cached_property
    def state(self) -> Layout:
        """What a reset returns."""
        return filtered(self.outcome, lambda path: path not in self.reward_paths, prune=False)

    @cached_property
    def actions(self) -> Layout:
        return filtered(self.inputs, self.action_paths.__contains__)

    @cached_property
    def observation_paths(self) -> frozenset[Path]:
        return frozenset(leaf.path for leaf in self.state.leaves()) - self.done_paths

    @cached_property
    def state_paths(self) -> frozenset[Path]:
        paths = frozenset(leaf.path for leaf in self.inputs.leaves() if leaf.path[0] != "next")
        return paths - self.action_paths

    @cached_property
    def input_leaves(self) -> list[Leaf]:
        return self.inputs.leaves()

    @cached_property
    def is_action(self) -> list[bool]:
        """For each input leaf, whether it is an action."""
        return [leaf.path in self.action_paths for leaf in self.input_leaves]


def schema_of_row(env: Any, fake: TensorDictBase, flags_needed: Sequence[str]) -> Schema:
    """Read the schema of a TensorDict env from a fake transition that holds only tensors.

    Each done group gets those of the `flags_needed` that it lacks.
    """
    outcome = fake.get("next")
    outputs = {path for path, _ in trees.leaves(outcome)}
    at_root = {path for path, _ in trees.leaves(fake)}
    flags = [path for path in outputs if path[-1] in FLAGS]
    done = _declared(env, "done_keys", flags, outputs)
    if not done:
        raise ValueError(f'There is no "done" among the results of a step, {listed(outputs)}.')
    actions = _declared(env, "action_keys", [("action",)], at_root)
    states = _declared(env, "state_keys", [], at_root)
    # A row that both reads and returns a key gets to see what the policy wrote for it.
    preset = [("next", *path) for path in states & outputs]

    def with_flags(leaf: Leaf) -> list[Leaf]:
        lacking = [name for name in flags_needed if (*leaf.path[:-1], name) not in done]
        added = [replace(leaf, place=(*leaf.place[:-1], name)) for name in lacking]
        return [leaf, *added] if leaf.path in done else [leaf]

    return Schema(
        rebuilt(layout_of(outcome), with_flags, prune=False),
        layout_of(trees.only(fake, key_tree([*actions, *states, *preset]))),
        actions,
        _declared(env, "reward_keys", [("reward",)], outputs),
        done | {(*path[:-1], name) for path in done for name in flags_needed},
    )


def _declared(env: Any, name: str, default: list[Path], present: set[Path]) -> frozenset[Path]:
    keys = [as_path(key) for key in getattr(env, name, default)]
    # The fields of a tensorclass are declared one by one, but it is a single leaf here.
    keys = [next((path for path in present if covers([path], key)), key) for key in keys]
    for key in keys:
        if not any(covers([key], path) for path in present):
            raise KeyError(
                f"{name} holds {listed([key])[0]!r}, but fake_tensordict() has only "
                f"{listed(present)} there. Add the entry, or set {name} on the env."
            )
    return frozenset(path for path in present if covers(keys, path))


def schema_of_batch(rows: Sequence[Schema]) -> Schema:
    """Dense if the rows are alike, and else a lazy stack."""
    dense = all(row == rows[0] for row in rows)
    if not dense:
        _check_compatible(rows)
    return stacked_schema(rows, dense=dense)


def stacked_schema(rows: Sequence[Schema], *, dense: bool) -> Schema:
    return Schema(
        batched([row.outcome for row in rows], dense=dense),
        batched([row.inputs for row in rows], dense=dense),
        frozenset().union(*(row.action_paths for row in rows)),
        frozenset().union(*(row.reward_paths for row in rows)),
        frozenset().union(*(row.done_paths for row in rows)),
    )


def _check_compatible(rows: Sequence[Schema]) -> None:
    first, expected = rows[0], _done_structure(rows[0])
    for index, row in enumerate(rows):
        if row.outcome.batch_size != first.outcome.batch_size:
            raise ValueError(
                f"Row {index} has batch size {list(row.outcome.batch_size)}, but row 0 has "
                f"{list(first.outcome.batch_size)}. Rows of one batch must agree on it."
            )
        seen = _done_structure(row)
        if conflicts := [key for key in expected | seen if expected.get(key) != seen.get(key)]:
            raise ValueError(
                f"The done structures of rows 0 and {index} conflict at {listed(conflicts)}: "
                f"expected {_spelled(expected)} as in row 0, but row {index} has {_spelled(seen)}. "
                "Give every row the same done groups."
            )


def _done_structure(row: Schema) -> dict[Path, list[int]]:
    """The shape of each group's "done" beyond the group's batch size, which may differ by row."""
    return {
        leaf.path: list(leaf.shape[leaf.batch_dims :])
        for leaf in row.outcome.leaves()
        if leaf.path[-1] == "done" and leaf.path in row.done_paths
    }


def _spelled(structure: dict[Path, list[int]]) -> str:
    return ", ".join(f"{key!r} of shape {structure[as_path(key)]}" for key in listed(structure))


def by_row(layout: Layout, values: Sequence[T], rows: Sequence[int]) -> list[list[Any]]:
    """Split one value for each leaf of a batch into those of each of `rows`."""
    if layout.dense:
        return [[_row_of(value, row) for value in values] for row in rows]
    shares: dict[object, list[T]] = {row: [] for row in rows}
    for leaf, value in zip(layout.leaves(), values, strict=True):
        if leaf.place[0] in shares:
            shares[leaf.place[0]].append(value)
    return list(shares.values())


def _row_of(value: Any, row: int) -> Any:
    return None if value is None else value[row]


def check_present(value: Any, leaf: Leaf, data: TensorDictBase) -> None:
    """Raise unless there is a `value`, which is what `data` holds for an action."""
    if value is None:
        raise KeyError(
            f"The action {leaf.name} is missing: expected an entry of shape {list(leaf.shape)}, "
            f"but the TensorDict has only {listed(path for path, _ in trees.leaves(data))}."
        )


def conformed(value: Any, leaf: Leaf, role: str) -> Tensor:
    """`value` with the leaf's shape and dtype, or an error that says why it cannot have them."""
    if not isinstance(value, Tensor) or value.shape != leaf.shape:
        seen = list(value.shape) if isinstance(value, Tensor) else f"a {type(value).__name__}"
        raise ValueError(
            f"The {role} {leaf.name} must be a tensor of shape {list(leaf.shape)}, but got {seen}."
        )
    tensor = value.detach() if value.requires_grad else value
    if tensor.dtype == leaf.dtype:
        return tensor
    if tensor.is_meta:
        return tensor.to(leaf.dtype)
    # The rules for Gymnasium rows apply: no silent change of a value.
    array, dtype = _as_numpy(tensor), _as_numpy(torch.empty(0, dtype=leaf.dtype)).dtype
    name = f"The {role} {leaf.name}"
    if role != "action" or dtype.kind == "f":
        exact = conform(array, ArrayLeaf((), tuple(leaf.shape), dtype), name)
    elif (whole := cast_exactly(array, dtype)) is not None:
        exact = whole
    else:
        raise ValueError(
            f"{name} must be {dtype}, which cannot hold the {array.dtype} values {array!s:.80}."
        )
    return torch.from_numpy(exact).to(leaf.dtype)


def _as_numpy(tensor: Tensor) -> np.ndarray[Any, Any]:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
