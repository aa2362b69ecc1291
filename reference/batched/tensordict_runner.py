"""The runner for rows that are TensorDict envs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray

from vecspec.reference.batched.objects import Values
from vecspec.reference.batched.rows import Held, selects_any
from vecspec.reference.batched.schema import Schema, by_row
from vecspec.reference.batched.tensor_buffers import DeviceBlock, tensor_views
from vecspec.reference.batched.tensordict_description import Description, describe
from vecspec.reference.batched.tensordict_row import RowBuffers, TensorDictRow
from vecspec.reference.batched.transfer import link_between
from vecspec.reference.engine.memory import Layout
from vecspec.reference.engine.runner import Runner

Report = dict[int, tuple[Values, Values]] | None
"""The object leaves of the outcome and of the state, for the rows that have any."""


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


class TensorDictRunner(Runner):
    """Steps TensorDict envs into the buffers."""

    def describe(self) -> list[Description]:
        self._described = [describe(env) for _, env in self.each()]
        return self._described

    def bind(self, plan: Plan) -> None:
        shared, batch = plan.device_block, plan.schema
        block = torch.from_numpy(self.buffers.bytes) if shared is None else shared.tensor
        inputs, outcome, state = tensor_views(batch, plan.memory, block)
        shares = zip(
            by_row(batch.inputs, list(self.buffers["given"]), self.rows),
            by_row(batch.inputs, inputs, self.rows),
            by_row(batch.outcome, outcome, self.rows),
            by_row(batch.state, state, self.rows),
            strict=True,
        )
        self._ended = self.buffers["ended"]
        self._links = {it.device: link_between(block.device, it.device) for it in self._described}
        self._members = [
            TensorDictRow(env, own, RowBuffers(*share), self._links[own.device], plan.valueless)
            for (_, env), own, share in zip(self.each(), self._described, shares, strict=True)
        ]

    @_in_plain_mode()
    def reset(
        self,
        arrays: Sequence[Sequence[NDArray[Any] | None] | None],
        seeds: Sequence[int | None],
        options: Sequence[dict[str, Any] | None],
        objects: Sequence[Values],
    ) -> Report:
        requests = zip(self._each_member(), arrays, seeds, options, objects, strict=True)
        for member, own, seed, keywords, given in requests:
            masks = None if own is None else [it if it is None else torch.tensor(it) for it in own]
            if selects_any(masks):
                member.reset(masks, seed, keywords, given)
        return self._report()

    @_in_plain_mode()
    def step(self, autoreset: bool, held: Held = (), objects: Sequence[Values] = ()) -> Report:
        each = objects or [[]] * len(self.rows)
        for member, row, own in zip(self._each_member(), self.rows, each, strict=True):
            self._ended[row] = row not in held and member.step(autoreset, own)
        return self._report() if objects else None

    @_in_plain_mode()
    def sample(self, seeds: Sequence[int]) -> list[Values]:
        return [it.sample(seed) for it, seed in zip(self._each_member(), seeds, strict=True)]

    @_in_plain_mode()
    def set_seeds(self, seeds: Sequence[int | None]) -> None:
        for (_, env), seed in zip(self.each(), seeds, strict=True):
            if seed is not None:
                env.set_seed(seed)

    def save(self) -> list[Any]:
        return [member.save() for member in self._each_member()]

    @_in_plain_mode()
    def restore(self, saved: Sequence[Any]) -> None:
        for member, own in zip(self._each_member(), saved, strict=True):
            member.restore(own)

    def close(self) -> None:
        # A handle to the caller's GPU memory has to go before the caller frees that memory.
        self._members = []
        super().close()

    def _report(self) -> Report:
        pairs = zip(self.rows, self._members, strict=True)
        return {row: it.objects for row, it in pairs if it.objects is not None and it.objects[0]}

    def _each_member(self) -> Iterator[TensorDictRow]:
        """Each row, and then a wait for this process's own copies: its answer announces them."""
        for _, member in zip(self.each(), self._members, strict=True):
            yield member
        for link in self._links.values():
            link.release()
