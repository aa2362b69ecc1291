"""The caller's side of rows that are TensorDict envs."""

from collections.abc import Iterable, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecspec.reference.batched import streams
from vecspec.reference.batched.objects import Objects, Values
from vecspec.reference.batched.rows import Given, ResetRequest, selected_rows
from vecspec.reference.batched.schema import by_row, schema_of_batch
from vecspec.reference.batched.streams import CPU
from vecspec.reference.batched.tensor_buffers import (
    DeviceBlock,
    tensor_fields,
    tensor_views,
)
from vecspec.reference.batched.tensordict_row import Progress
from vecspec.reference.batched.tensordict_runner import Plan, Report, TensorDictRunner
from vecspec.reference.batched.transfer import link_between
from vecspec.reference.engine.batch import Engine
from vecspec.reference.engine.commands import Command
from vecspec.reference.engine.memory import INPUTS, Field, Layout

_STEPS = {autoreset: Command.of("step", autoreset) for autoreset in (False, True)}


class TensorDictRows:
    """`Rows` on a `TensorDictRunner`. Rows that all live on one GPU get their buffers there."""

    def __init__(
        self, engine: Engine, batch_device: torch.device | None, generator: np.random.Generator
    ) -> None:
        self._engine, self._generator = engine, generator
        engine.become(TensorDictRunner)
        described = chain.from_iterable(engine.prepare("describe", engine.restarts))
        schemas, objects, devices = zip(*described, strict=True)
        self.objects = Objects.of(objects)
        self.devices: list[torch.device] = list(devices)
        self.schema = schema = schema_of_batch(schemas)
        mixed = next((row for row, it in enumerate(devices) if it != devices[0]), None)
        if mixed is not None and batch_device is None:
            raise ValueError(
                f"The rows are on different devices: row 0 on {devices[0]} and row {mixed} on "
                f"{devices[mixed]}. Pass device= to say where the batch should be."
            )
        resident = mixed is None and streams.streams_for(devices[0]) is not None
        self.buffer_device = devices[0] if resident else CPU

        fields = tensor_fields(schema, engine.restarts)
        width = engine.num_rows if schema.inputs.dense else 1
        signals = [
            Field("given", (len(schema.inputs.leaves()), width, 1), np.dtype(bool), INPUTS),
            Field("progress", (engine.num_rows,), np.dtype(np.uint8)),
            Field("failed", (engine.num_rows,), np.dtype(bool)),
        ]
        buffers = engine.allocate(signals if resident else signals + fields)
        self._given, self._progress = buffers["given"][..., 0].T, buffers["progress"]
        self.ended, self.failed = False, buffers["failed"] if engine.restarts else None
        if resident:
            memory = Layout(fields)
            block = torch.empty(memory.nbytes, dtype=torch.uint8, device=self.buffer_device)
            # Whatever last used this memory may still be running, and the workers cannot know.
            link = link_between(self.buffer_device, self.buffer_device)
            link.collect([block], [torch.zeros_like(block)])
            link.release()
        else:
            memory, block = buffers.layout, torch.from_numpy(buffers.bytes)
        self.inputs, self._outcome, self.state, _ = tensor_views(
            schema, memory, block, engine.restarts
        )
        valueless = (batch_device or devices[0]).type == "meta"
        shared = DeviceBlock(block) if resident else None
        engine.prepare("bind", Plan(schema, memory, shared, valueless, engine.restarts))

    def reset(self, request: ResetRequest) -> None:
        self._given[:] = request.given.marks
        # Arrays pickle many times faster than tensors.
        arrays = [
            None if row is None else [None if mask is None else mask.numpy() for mask in row]
            for row in request.masks
        ]
        engine, chosen = self._engine, set(selected_rows(request.masks))
        engine.note_seeds([it if row in chosen else None for row, it in enumerate(request.seeds)])
        objects = request.given.objects or [[]] * len(arrays)
        per_row = (arrays, request.seeds, request.options, objects)
        self._keep(
            engine.reset("reset", per_row=per_row, every_row=request.every_row, chosen=chosen)
        )

    def step(self, given: Given, *, autoreset: bool) -> list[Tensor]:
        self._given[:] = given.marks
        self._clear(slice(None))
        if given.objects:
            self._keep(self._engine.step("step", autoreset, per_row=(given.objects,)))
        else:
            self._engine.step(_STEPS[autoreset])
        self.ended = bool(self._progress.max() == Progress.ENDED)
        return self._outcome

    def send(self, rows: list[int], given: Given, *, autoreset: bool) -> None:
        inputs = self.schema.inputs
        if inputs.dense:
            self._given[rows] = given.marks
        else:
            leaves = by_row(inputs, range(self._given.shape[1]), rows)
            self._given[0, list(chain.from_iterable(leaves))] = given.marks
        self._clear(rows)
        if given.objects:
            self._engine.send(rows, "step", autoreset, per_row=(given.objects,))
        else:
            self._engine.send(rows, _STEPS[autoreset])

    def recv(self, *wanted: Any) -> tuple[list[int], list[Tensor]]:
        reports = self._engine.recv(*wanted)
        self._keep(reports.values())
        rows = list(reports)
        self.ended = bool(self._progress[rows].max() == Progress.ENDED)
        return rows, self._outcome

    def _clear(self, rows: slice | list[int]) -> None:
        self._progress[rows] = Progress.NOT_BEGUN
        if self.failed is not None:
            self.failed[rows] = False

    def sample(self) -> tuple[list[Tensor], Sequence[Values]]:
        seeds = self._generator.integers(2**63, size=self._engine.num_rows).tolist()
        objects = list(chain.from_iterable(self._engine.run("sample", per_row=(seeds,))))
        return list(compress(self.inputs, self.schema.is_action)), objects

    def set_seeds(self, seeds: Sequence[int | None]) -> None:
        self._engine.note_seeds(seeds)
        self._engine.run("set_seeds", per_row=(seeds,))

    def save(self) -> list[Any]:
        return list(chain.from_iterable(self._engine.run("save")))

    def load(self, saved: Sequence[Any], *, running: bool) -> list[list[str]]:
        if running:
            self._engine.reset("restore", per_row=(saved,), every_row=True)
        else:
            self._engine.run("restore", per_row=(saved,))
        return []

    def _keep(self, reports: Iterable[Report]) -> None:
        if not (objects := self.objects):
            return
        for report in filter(None, reports):
            for row, (outcome, state) in report.items():
                if outcome is None:  # The row was rebuilt, and only we have its last state.
                    outcome = objects.rows[row].outcome_of(objects.state[row])
                objects.outcome[row] = outcome
                objects.state[row] = objects.rows[row].state_of(outcome) if state is None else state
