"""What a caller hands to the rows: finds it in a TensorDict, checks it and fills their buffers."""

from itertools import compress
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import key_tree
from vecspec.reference.batched.parts import Part
from vecspec.reference.batched.rows import Given, Rows
from vecspec.reference.batched.schema import Schema, check_present, conformed
from vecspec.reference.batched.transfer import Link


class Inputs:
    """The inputs of one call, checked. Lists have an entry for each leaf, None if it is absent."""

    def __init__(
        self, rows: Rows, part: Part, device: torch.device, found: list[Any], objects: list[Any]
    ) -> None:
        self._rows, self._part, self._device, self._found = rows, part, device, found
        schema = part.schema
        self._checked = [
            None if value is None else conformed(value, leaf, "action" if action else "state")
            for leaf, value, action in zip(
                schema.input_leaves, found, schema.is_action, strict=True
            )
        ]
        self._valueless = any(value is not None and value.is_meta for value in self._checked)
        if self._valueless and device.type != "meta":
            raise ValueError(f"An input is on the meta device, but the batch is on {device}.")
        self._objects = (
            rows.objects.inputs_in(objects, part.objects.inputs, part.rows)
            if rows.objects and part.objects
            else ()
        )

    @classmethod
    def for_step(
        cls, data: TensorDictBase, rows: Rows, part: Part, device: torch.device
    ) -> "Inputs":
        """Every input in `data`. The actions must be there."""
        objects = _for_step(data, part.objects) if part.objects else []
        return cls(rows, part, device, _for_step(data, part.schema), objects)

    @classmethod
    def for_reset(
        cls,
        data: TensorDictBase | None,
        rows: Rows,
        part: Part,
        device: torch.device,
        *,
        whole_state: bool,
    ) -> "Inputs":
        """The state in `data`, or only the part of it that is no observation."""
        objects = _for_reset(data, part.objects, whole_state) if part.objects else []
        return cls(rows, part, device, _for_reset(data, part.schema, whole_state), objects)

    def fill(self, link: Link) -> Given:
        """Fill the buffers, and return once the rows may use all of theirs."""
        rows, part, values = self._rows, self._part, self._checked
        if self._valueless:
            link.release()
            values = self._with_values()
        layout = rows.schema.inputs
        pieces = part.pieces(layout, values)
        used = [piece is not None for piece in pieces]
        filled = [piece for piece in pieces if piece is not None]
        link.collect(list(compress(part.views(layout, rows.inputs), used)), filled)
        link.release()
        return Given([value is not None for value in values], self._objects)

    def actions(self, data: TensorDictBase) -> TensorDictBase:
        """Copies, so that a policy may reuse its output without rewriting earlier transitions."""
        schema, objects, device = self._part.schema, self._part.objects, self._device
        copies = [value.to(device, copy=True) for value in compress(self._found, schema.is_action)]
        own = schema.actions.build(iter(copies), device)
        if objects is None or not any(objects.is_action):
            return own
        others = trees.only(data, key_tree(objects.action_paths))
        return trees.merged(own, trees.mapped(others, lambda it: it.to(device).clone(), device))

    def _with_values(self) -> list[Tensor | None]:
        """A meta action stands for any action, so the rows get a valid one."""
        rows = self._rows
        drawn = iter(self._part.read(rows.schema.actions, rows.sample()[0]))
        spare = [next(drawn) if action else None for action in self._part.schema.is_action]
        pairs = zip(self._checked, spare, strict=True)
        return [other if value is not None and value.is_meta else value for value, other in pairs]


def _for_step(data: TensorDictBase, schema: Schema) -> list[Any]:
    values = schema.inputs.gather(data)
    for leaf, value, needed in zip(schema.input_leaves, values, schema.is_action, strict=True):
        if needed:
            check_present(value, leaf, data)
    return values


def _for_reset(data: TensorDictBase | None, schema: Schema, whole_state: bool) -> list[Any]:
    wanted = schema.state_paths - (frozenset() if whole_state else schema.observation_paths)
    pairs = zip(schema.inputs.gather(data), schema.input_leaves, strict=True)
    return [value if leaf.path in wanted else None for value, leaf in pairs]
