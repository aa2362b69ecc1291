"""What a caller hands to the rows: finds it in a TensorDict, checks it and fills their buffers."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched.rows import Rows
from vecspec.reference.batched.schema import conformed, required
from vecspec.reference.batched.transfer import Link


class Inputs:
    """Values come as a list with an entry for each input leaf, which is None if it is absent."""

    def __init__(self, rows: Rows) -> None:
        self._rows, schema = rows, rows.schema
        self._layout, self._leaves = schema.inputs, schema.inputs.leaves()
        parameters = schema.state_paths - schema.observation_paths
        self._is_action = schema.inputs_among(schema.action_paths)
        self._is_state = schema.inputs_among(schema.state_paths)
        self._is_parameter = schema.inputs_among(parameters)

    def for_step(self, data: TensorDictBase) -> list[Any]:
        """Every input in `data`. The actions must be there."""
        values = self._layout.gather(data)
        for leaf, value, needed in zip(self._leaves, values, self._is_action, strict=True):
            if needed:
                required(value, leaf, data)
        return values

    def for_reset(self, data: TensorDictBase | None, *, whole_state: bool) -> list[Any]:
        """The state in `data`, or only the part of it that is no observation."""
        if data is None:
            return [None] * len(self._leaves)
        wanted = self._is_state if whole_state else self._is_parameter
        pairs = zip(self._layout.gather(data), wanted, strict=True)
        return [value if use else None for value, use in pairs]

    def actions_in(self, values: Sequence[Any]) -> list[Any]:
        return [value for value in compress(values, self._is_action) if value is not None]

    def send(self, values: Sequence[Any], link: Link, device: torch.device) -> list[bool]:
        """Check the values, fill their buffers, and say which of them are in use."""
        checked = [
            None if value is None else conformed(value, leaf, "action" if action else "state")
            for leaf, value, action in zip(self._leaves, values, self._is_action, strict=True)
        ]
        if any(value is not None and value.is_meta for value in checked):
            if device.type != "meta":
                raise ValueError(f"An input is on the meta device, but the batch is on {device}.")
            link.release()
            checked = self._with_values(checked)
        given = [value is not None for value in checked]
        filled = [value for value in checked if value is not None]
        link.collect(list(compress(self._rows.inputs, given)), filled)
        link.release()
        return given

    def _with_values(self, inputs: list[Tensor | None]) -> list[Tensor | None]:
        """A meta action stands for any action, so the rows get a valid one."""
        drawn = iter(self._rows.sample())
        spare = [next(drawn) if action else None for action in self._is_action]
        pairs = zip(inputs, spare, strict=True)
        return [other if value is not None and value.is_meta else value for value, other in pairs]
