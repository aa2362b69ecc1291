"""The runner for rows that are TensorDict envs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray

from vecspec.reference.batched.objects import Values
from vecspec.reference.batched.rows import selects_any
from vecspec.reference.batched.schema import Schema, by_row
from vecspec.reference.batched.tensor_buffers import DeviceBlock, tensor_views
from vecspec.reference.batched.tensordict_description import Description, describe
from vecspec.reference.batched.tensordict_row import RowBuffers, RowReport, TensorDictRow
from vecspec.reference.batched.transfer import link_between
from vecspec.reference.engine.memory import Layout
from vecspec.reference.engine.runner import Runner

Report = dict[int, RowReport] | None


@contextmanager
def _in_plain_mode() -> Iterator[None]:
    """One autograd mode for rows, in this process or not. No gradient crosses the buffers."""
    with torch.inference_mode(False), torch.no_grad():
        yield


@dataclass(frozen=True)
class Plan:
    """Where a runner finds its inputs and puts its results."""

    schema: Schema
    memory: Layout
    device_block: DeviceBlock | None
    valueless: bool
    """Whether the batch is on the ``meta`` device, so that rows need not return values."""
    restarts: bool


class TensorDictRunner(Runner):
    """Steps TensorDict envs into the buffers."""

    def describe(self, restarts: bool) -> list[Description]:
        self._described = [describe(env, restarts=restarts) for _, env in self.each()]
        return self._described

    def bind(self, plan: Plan) -> None:
        shared, batch = plan.device_block, plan.schema
        block = torch.from_numpy(self.buffers.bytes) if shared is None else shared.tensor
        inputs, outcome, state, before = tensor_views(batch, plan.memory, block, plan.restarts)
        shares = zip(
            by_row(batch.inputs, list(self.buffers["given"]), self.rows),
            by_row(batch.inputs, inputs, self.rows),
            by_row(batch.outcome, outcome, self.rows),
            by_row(batch.state, state, self.rows),
            by_row(batch.state, before, self.rows) if before else [[]] * len(self.rows),
            [self.buffers["progress"][row, ...] for row in self.rows],
            strict=True,
        )
        self._failed, self._valueless = self.buffers["failed"], plan.valueless
        self._links = {it.device: link_between(block.device, it.device) for it in self._described}
        self._shares = [RowBuffers(*share) for share in shares]
        self._members = [self._member(row) for row, _ in self.each()]

    def _member(self, row: int) -> TensorDictRow:
        index = row - self.rows.start
        own = self._described[index]
        link = self._links[own.device]
        return TensorDictRow(self.envs[index], own, self._shares[index], link, self._valueless)

    def narrow(self, index: int) -> None:
        self._members = [self._members[index]]

    @_in_plain_mode()
    def revive(self, row: int, seed: int | None) -> None:
        """The command that reports the loss resets the row, so no first state has to be kept."""
        self._members[row - self.rows.start] = self._member(row)
        if seed is not None:
            self.envs[row - self.rows.start].set_seed(seed)

    @_in_plain_mode()
    def reset(
        self,
        arrays: Sequence[Sequence[NDArray[Any] | None] | None],
        seeds: Sequence[int | None],
        options: Sequence[dict[str, Any] | None],
        objects: Sequence[Values],
    ) -> Report:
        report = {}
        requests = zip(self._each_member(), self.rows, arrays, seeds, options, objects, strict=True)
        for member, row, own, seed, keywords, given in requests:
            masks = None if own is None else [it if it is None else torch.tensor(it) for it in own]
            # Part of a rebuilt row has nothing to go on from, so its next step restarts all of it.
            if selects_any(masks) and (row not in self.lost or member.selects_all(masks)):
                member.reset(masks, seed, keywords, given)
                self.lost.discard(row)
                report[row] = member.report
        return {row: it for row, it in report.items() if it is not None} or None

    @_in_plain_mode()
    def step(self, autoreset: bool, objects: Sequence[Values] = ()) -> Report:
        report = {}
        each = objects or [[]] * len(self.rows)
        for member, row, own in zip(self._each_member(), self.rows, each, strict=True):
            if row in self.lost:
                self._failed[row] = True
                member.report_loss(autoreset)
                self.lost.remove(row)
            else:
                member.step(autoreset, own)
            if member.report is not None:
                report[row] = member.report
        return report or None

    @_in_plain_mode()
    def sample(self, seeds: Sequence[int]) -> list[Values]:
        return [it.sample(seed) for it, seed in zip(self._each_member(), seeds, strict=True)]

    @_in_plain_mode()
    def set_seeds(self, seeds: Sequence[int | None]) -> None:
        for (_, env), seed in zip(self.each(), seeds, strict=True):
            if seed is not None:
                env.set_seed(seed)

    def save(self) -> list[Any]:
        pairs = zip(self._each_member(), self.rows, strict=True)
        return [
            member.save() | ({"lost": True} if row in self.lost else {}) for member, row in pairs
        ]

    @_in_plain_mode()
    def restore(self, saved: Sequence[Any]) -> None:
        for member, row, own in zip(self._each_member(), self.rows, saved, strict=True):
            member.restore(own)
            (self.lost.add if own.get("lost") else self.lost.discard)(row)

    def close(self) -> None:
        # A handle to the caller's GPU memory has to go before the caller frees that memory.
        self._members, self._shares = [], []
        super().close()

    def _each_member(self) -> Iterator[TensorDictRow]:
        """Each row, and then a wait for this process's own copies: its answer announces them."""
        for _, member in zip(self.each(), self._members, strict=True):
            yield member
        for link in self._links.values():
            link.release()
