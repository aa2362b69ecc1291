"""What the rows hand to a caller: TensorDicts of its own, on the batch's device."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import masks, objects, trees
from vecspec.reference.batched.host_copies import HostCopies
from vecspec.reference.batched.layout import zeros
from vecspec.reference.batched.objects import Values
from vecspec.reference.batched.parts import Part, Parts
from vecspec.reference.batched.rows import Rows
from vecspec.reference.batched.streams import CPU
from vecspec.reference.batched.transfer import DirectLink, link_between

IS_INIT, ROW_FAILED = "is_init", "row_failed"
_FAKE_PARTS = ("inputs", "state", "outcome")


class Results:
    """Joins the buffers, the object leaves and the batch's own flags."""

    def __init__(self, rows: Rows, device: torch.device, *, is_init: bool) -> None:
        self._rows, self._schema, self._objects = rows, rows.schema, rows.objects
        self._connect(device)
        self.parts = Parts(rows)
        asked = {IS_INIT: "is_init=True"} if is_init else {}
        asked |= {} if rows.failed is None else {ROW_FAILED: "on_failure='restart'"}
        for name, argument in asked.items():
            if (name,) in rows.schema.observation_paths:
                raise ValueError(f"The rows have their own {name!r}. Leave out {argument}.")
        self.added = list(asked)
        """The flags that every state and outcome gets beside the rows' own entries."""
        self._is_init = self._flag(self.parts.whole, True) if is_init else None

    def after_reset(self, selection: TensorDictBase | None) -> TensorDictBase:
        """The state after a reset of `selection`, or of everything."""
        whole = self.parts.whole
        state = self._build("state", iter(self.link.deliver(self._rows.state)), whole)
        if self._is_init is not None:
            fresh = self._flag(whole, True) if selection is None else self._as_flag(selection)
            self._is_init = fresh | self._is_init
            state.set(IS_INIT, self._is_init.clone())
        return state

    def after_step(self, buffers: list[Tensor]) -> TensorDictBase:
        """The outcome of a step of all rows that restarted nothing."""
        whole = self.parts.whole
        return self._outcome(self._deliver(buffers, whole, with_state=False), whole)

    def outcome_and_state(
        self, buffers: list[Tensor], part: Part
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """Both, in one transfer. Follow it with `mark_starts` if a row has restarted."""
        values = self._deliver(buffers, part, with_state=True)
        return self._outcome(values, part), self._build("state", values, part)

    def mark_starts(self, state: TensorDictBase, part: Part, restarted: TensorDictBase) -> None:
        state.set(IS_INIT, starts := self._as_flag(restarted))
        self._keep_starts(part, starts.clone())

    def random_actions(self, part: Part) -> TensorDictBase:
        self.link.release()
        tensors, each = self._rows.sample()
        values = self.link.deliver(part.read(self._schema.actions, tensors))
        actions = part.schema.actions.build(iter(values), self.device)
        return self._with_objects(actions, "actions", each, part)

    def fake(self) -> TensorDictBase:
        whole = self.parts.whole
        fakes = {it: zeros(getattr(self._schema, it), self.device) for it in _FAKE_PARTS}
        if self._objects:
            rows = self._objects.rows
            inputs, outcome = [row.inputs for row in rows], [row.outcome for row in rows]
            examples = inputs, [row.state_of(row.outcome) for row in rows], outcome
            for name, values in zip(_FAKE_PARTS, examples, strict=True):
                fakes[name] = self._with_objects(fakes[name], name, values, whole)
        for name, flag in product(("state", "outcome"), self.added):
            fakes[name].set(flag, self._flag(whole, False))
        root = trees.merged(trees.without(fakes["inputs"], {"next": None}), fakes["state"])
        return trees.with_entry(root, "next", fakes["outcome"])

    def move_to(self, device: torch.device) -> None:
        if device.type != "meta" and any(row.type == "meta" for row in self._rows.devices):
            raise ValueError(f"Rows on the meta device have no values to move to {device}.")
        self.link.release()
        self._connect(device)
        if (old := self._is_init) is not None:
            self._is_init = self._flag(self.parts.whole, False) if old.is_meta else old.to(device)

    def signature(self) -> list[str]:
        """The leaves as a state dict spells them, which is part of its format."""
        tensors = {it: f"{it.dtype} {list(it.shape)}" for it in self._schema.state.leaves()}
        others = self._objects.schema.state.leaves() if self._objects else []
        forms = tensors | dict.fromkeys(others, "object")
        return [f"{'/'.join(map(str, leaf.place))}: {form}" for leaf, form in forms.items()]

    def save(self, *, running: bool) -> dict[str, Any]:
        """The entries of a state dict that hold the last values."""
        self.link.release()
        rows, is_init = self._rows, self._is_init
        saved: dict[str, Any] = {
            "state": link_between(rows.buffer_device, CPU).deliver(rows.state) if running else None,
            "is_init": None if is_init is None or is_init.is_meta else is_init.to(CPU, copy=True),
        }
        if self._objects and running:
            saved["objects"] = [[*map(objects.packed, row)] for row in self._objects.state]
        return saved

    def load(self, saved: dict[str, Any]) -> None:
        if saved["state"] is not None:
            self.link.collect(self._rows.state, saved["state"])
            if self._objects:
                self._objects.restore(saved["objects"])
        if self._is_init is not None and saved["is_init"] is not None:
            self._is_init = saved["is_init"].to(self.device, copy=True)

    def _connect(self, device: torch.device) -> None:
        self.device, self.link = device, link_between(self._rows.buffer_device, device)
        self.on_host = device == CPU and isinstance(self.link, DirectLink)
        """Whether the buffers and the batch are both on the host."""
        self._copies: dict[tuple[int, bool], HostCopies | None] = {}

    def _deliver(self, outcome: list[Tensor], part: Part, *, with_state: bool) -> Iterator[Tensor]:
        """The caller's copies of `part` of the outcome, and then of the state."""
        schema, state, key = self._schema, self._rows.state, (id(outcome), with_state)
        if self.on_host and key not in self._copies:
            self._copies[key] = HostCopies.of(outcome + state if with_state else outcome)
        if (copies := self._copies.get(key)) and (part.whole or schema.outcome.dense):
            return iter(copies.whole() if part.whole else copies.of_rows(part.rows))
        states = part.read(schema.state, state) if with_state else []
        return iter(self.link.deliver(part.read(schema.outcome, outcome) + states))

    def _outcome(self, values: Iterator[Tensor], part: Part) -> TensorDictBase:
        outcome, failed = self._build("outcome", values, part), self._rows.failed
        if failed is not None and (own := failed[part.rows]).any():
            size = (*outcome.batch_size, 1)
            flag = masks.spread_over(torch.from_numpy(own), len(size)).expand(size)
            outcome.set(ROW_FAILED, flag.contiguous().to(self.device))
        if self._is_init is not None:
            self._keep_starts(part, self._flag(part, False))
        return outcome

    def _build(self, name: str, values: Iterator[Tensor], part: Part) -> TensorDictBase:
        """The "outcome" or the "state", with the batch's own flags unset."""
        data: TensorDictBase = getattr(part.schema, name).build(values, self.device)
        if self._objects:
            data = self._with_objects(data, name, getattr(self._objects, name), part)
        for flag in self.added:
            data.set(flag, self._flag(part, False))
        return data

    def _with_objects(
        self, data: TensorDictBase, name: str, each: Sequence[Values], part: Part
    ) -> TensorDictBase:
        if part.objects is None:
            return data
        own = [each[row] for row in part.rows]
        return trees.merged(data, objects.built(getattr(part.objects, name), own, self.device))

    def _flag(self, part: Part, value: bool) -> Tensor:
        return torch.full((*part.schema.outcome.batch_size, 1), value, device=self.device)

    def _as_flag(self, selection: TensorDictBase) -> Tensor:
        return masks.selected(selection).unsqueeze(-1).to(self.device)

    def _keep_starts(self, part: Part, starts: Tensor) -> None:
        if part.whole or self._is_init is None:
            self._is_init = starts
        else:
            rows = torch.tensor(part.rows, device=self.device)
            self._is_init = self._is_init.index_copy(0, rows, starts)
