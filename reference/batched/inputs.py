"""What a caller hands to the rows: finds it in a TensorDict, checks it and fills their buffers."""

from itertools import compress
from typing import Any, NamedTuple

import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import key_tree
from vecspec.reference.batched.rows import Given, Rows
from vecspec.reference.batched.schema import Schema, check_present, conformed
from vecspec.reference.batched.transfer import Link


class Found(NamedTuple):
    """What a TensorDict holds for each input leaf, which is None if it is absent."""

    tensors: list[Any]
    objects: list[Any]


class Inputs:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._tensors = _Leaves(rows.schema)
        self._objects = None if rows.objects is None else _Leaves(rows.objects.schema)

    def for_step(self, data: TensorDictBase) -> Found:
        """Every input in `data`. The actions must be there."""
        objects = [] if self._objects is None else self._objects.for_step(data)
        return Found(self._tensors.for_step(data), objects)

    def for_reset(self, data: TensorDictBase | None, *, whole_state: bool) -> Found:
        """The state in `data`, or only the part of it that is no observation."""
        objects = [] if self._objects is None else self._objects.for_reset(data, whole_state)
        return Found(self._tensors.for_reset(data, whole_state), objects)

    def send(self, found: Found, link: Link, device: torch.device) -> Given:
        """Check the values, fill their buffers, and say which of them are in use."""
        own, objects = self._tensors, self._rows.objects
        checked = [
            None if value is None else conformed(value, leaf, "action" if action else "state")
            for leaf, value, action in zip(own.leaves, found.tensors, own.is_action, strict=True)
        ]
        each = (
            objects.inputs_in(found.objects, objects.schema.inputs, range(len(objects.rows)))
            if objects
            else ()
        )
        if any(value is not None and value.is_meta for value in checked):
            if device.type != "meta":
                raise ValueError(f"An input is on the meta device, but the batch is on {device}.")
            link.release()
            checked = self._with_values(checked)
        marks = [value is not None for value in checked]
        filled = [value for value in checked if value is not None]
        link.collect(list(compress(self._rows.inputs, marks)), filled)
        link.release()
        return Given(marks, each)

    def actions_in(
        self, found: Found, data: TensorDictBase, device: torch.device
    ) -> TensorDictBase:
        """Copies, so that a policy may reuse its output without rewriting earlier transitions."""
        actions = compress(found.tensors, self._tensors.is_action)
        copies = [value.to(device, copy=True) for value in actions]
        own = self._rows.schema.actions.build(iter(copies), device)
        if self._objects is None or not any(self._objects.is_action):
            return own
        others = trees.only(data, key_tree(self._objects.actions))
        return trees.merged(own, trees.mapped(others, lambda it: it.to(device).clone(), device))

    def _with_values(self, inputs: list[Tensor | None]) -> list[Tensor | None]:
        """A meta action stands for any action, so the rows get a valid one."""
        drawn = iter(self._rows.sample()[0])
        spare = [next(drawn) if action else None for action in self._tensors.is_action]
        pairs = zip(inputs, spare, strict=True)
        return [other if value is not None and value.is_meta else value for value, other in pairs]


class _Leaves:
    """The inputs of one schema."""

    def __init__(self, schema: Schema) -> None:
        self.layout, self.leaves = schema.inputs, schema.inputs.leaves()
        self.actions = schema.action_paths
        self.is_action = schema.inputs_among(schema.action_paths)
        self._is_state = schema.inputs_among(schema.state_paths)
        self._is_parameter = schema.inputs_among(schema.state_paths - schema.observation_paths)

    def for_step(self, data: TensorDictBase) -> list[Any]:
        values = self.layout.gather(data)
        for leaf, value, needed in zip(self.leaves, values, self.is_action, strict=True):
            if needed:
                check_present(value, leaf, data)
        return values

    def for_reset(self, data: TensorDictBase | None, whole_state: bool) -> list[Any]:
        if data is None:
            return [None] * len(self.leaves)
        wanted = self._is_state if whole_state else self._is_parameter
        pairs = zip(self.layout.gather(data), wanted, strict=True)
        return [value if use else None for value, use in pairs]
