"""What the rows hand to a caller: TensorDicts of its own, on the batch's device."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import masks, objects, trees
from vecspec.reference.batched.keys import KeyTree, Path
from vecspec.reference.batched.layout import zeros
from vecspec.reference.batched.objects import Values
from vecspec.reference.batched.rows import Rows
from vecspec.reference.batched.streams import CPU
from vecspec.reference.batched.transfer import link_between

IS_INIT = "is_init"
_FAKE_PARTS = ("inputs", "state", "outcome")


class Results:
    """Joins the buffers, the object leaves and the batch's own flags."""

    def __init__(self, rows: Rows, device: torch.device, *, is_init: bool) -> None:
        self._rows, self._schema, self._objects = rows, rows.schema, rows.objects
        self.device, self.link = device, link_between(rows.buffer_device, device)
        if is_init and (IS_INIT,) in rows.schema.observation_paths:
            raise ValueError(f"The rows have their own {IS_INIT!r}. Leave out is_init=True.")
        self._is_init = self._uniform_flag(True) if is_init else None
        self.added: list[Path] = [(IS_INIT,)] * is_init

    def after_reset(self, selection: TensorDictBase | None) -> TensorDictBase:
        """The state after a reset of `selection`, or of everything."""
        state = self._state(iter(self.link.deliver(self._rows.state)))
        if self._is_init is not None:
            fresh = self._uniform_flag(True) if selection is None else self._as_flag(selection)
            self._mark_starts(state, fresh | self._is_init)
        return state

    def after_step(self, buffers: list[Tensor]) -> TensorDictBase:
        """The outcome of a step that restarted nothing."""
        outcome = self._outcome(iter(self.link.deliver(buffers)))
        if self._is_init is not None:
            self._mark_starts(outcome, self._uniform_flag(False))
        return outcome

    def after_autoreset(
        self, buffers: list[Tensor], flags: KeyTree
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """The outcome and the state, in one transfer."""
        values = iter(self.link.deliver(buffers + self._rows.state))
        outcome, state = self._outcome(values), self._state(values)
        if self._is_init is not None:
            outcome.set(IS_INIT, self._uniform_flag(False))
            self._mark_starts(state, self._as_flag(masks.end_masks(outcome, flags)))
        return outcome, state

    def random_actions(self) -> TensorDictBase:
        self.link.release()
        tensors, each = self._rows.sample()
        actions = self._schema.actions.build(iter(self.link.deliver(tensors)), self.device)
        return self._with_objects(actions, "actions", each) if self._objects else actions

    def fake(self) -> TensorDictBase:
        parts = {it: zeros(getattr(self._schema, it), self.device) for it in _FAKE_PARTS}
        if self._objects:
            rows = self._objects.rows
            inputs, outcome = [row.inputs for row in rows], [row.outcome for row in rows]
            examples = inputs, [row.state_of(row.outcome) for row in rows], outcome
            for part, values in zip(_FAKE_PARTS, examples, strict=True):
                parts[part] = self._with_objects(parts[part], part, values)
        for (name,) in self.added:
            for part in ("state", "outcome"):
                parts[part].set(name, self._uniform_flag(False))
        root = trees.merged(trees.without(parts["inputs"], {"next": None}), parts["state"])
        return trees.with_entry(root, "next", parts["outcome"])

    def move_to(self, device: torch.device) -> None:
        if device.type != "meta" and any(row.type == "meta" for row in self._rows.devices):
            raise ValueError(f"Rows on the meta device have no values to move to {device}.")
        self.link.release()
        self.link, self.device = link_between(self._rows.buffer_device, device), device
        if (old := self._is_init) is not None:
            self._is_init = self._uniform_flag(False) if old.is_meta else old.to(device)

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

    def _outcome(self, values: Iterator[Tensor]) -> TensorDictBase:
        data = self._schema.outcome.build(values, self.device)
        return self._with_objects(data, "outcome", self._objects.outcome) if self._objects else data

    def _state(self, values: Iterator[Tensor]) -> TensorDictBase:
        data = self._schema.state.build(values, self.device)
        return self._with_objects(data, "state", self._objects.state) if self._objects else data

    def _with_objects(
        self, data: TensorDictBase, part: str, each: Sequence[Values]
    ) -> TensorDictBase:
        assert self._objects is not None
        layout = getattr(self._objects.schema, part)
        return trees.merged(data, objects.built(layout, each, self.device))

    def _uniform_flag(self, value: bool) -> Tensor:
        return torch.full((*self._schema.outcome.batch_size, 1), value, device=self.device)

    def _as_flag(self, selection: TensorDictBase) -> Tensor:
        return masks.selected(selection).unsqueeze(-1).to(self.device)

    def _mark_starts(self, state: TensorDictBase, starts: Tensor) -> None:
        self._is_init = starts
        state.set(IS_INIT, starts.clone())
