"""Calls on a stream that is held back, so that a missing wait shows every time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDictBase

from vecspec.spec.bench import TeamRun
from vecspec.spec.probes.teams import Leaves
from vecspec.spec.probes.tensordict.leaves import by_row, tensors
from vecspec.spec.probes.tensordict.streams import Streams
from vecspec.spec.teams.compare import cell, first_divergence
from vecspec.spec.teams.model import under_next


def race(run: TeamRun, gpu: Streams) -> None:
    """Act as a policy on a busy GPU does, and note in `run` where the results leave the model.

    Reading a value on the host waits for the stream, which would hide the race. So each result is
    copied in stream order, and the copies are read at the end.
    """
    run.reset()
    # Putting an action on the device waits for the stream too, so all of them are made first.
    first, inputs = run.tick + 1, [run.acted() for _ in range(5)]
    reads: list[tuple[int, str, TensorDictBase, list[Leaves]]] = []

    def read(name: str, data: TensorDictBase, expected: list[Leaves]) -> None:
        copy = data.apply(torch.empty_like)
        assert copy is not None
        for (_, target), (_, source) in zip(tensors(copy), tensors(data), strict=True):
            gpu.copy(target, source)
        reads.append((len(run.lines), name, copy, expected))

    def call(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
        with run.calling(name):
            return method(*arguments)

    def reset() -> None:
        # It needs nothing from the stream, so its copy is still queued when the next call begins.
        gpu.hold()
        state = call("reset()", run.env.reset)
        run.model.reset()
        read("the state", state, run.model.state())

    for tick, ready in enumerate(inputs, first):
        if tick == first + 3:
            reset()
            reset()
        given = _late_actions(ready, gpu)
        sources = [leaf for path, leaf in tensors(given) if path[-1] == "action"]
        blanks = [torch.zeros_like(source) for source in sources]
        transition, state = call("step_and_maybe_reset", run.env.step_and_maybe_reset, given)
        for source, blank in zip(sources, blanks, strict=True):
            gpu.copy(source, blank)  # the policy reuses its output
        read("the transition", transition, under_next(run.model.step(tick)))
        run.model.reset(run.model.ended())
        read("the state", state, run.model.state())
    with run.rig.calling("waiting for the stream"):
        gpu.drain()
    for count, name, copy, expected in reads:
        seen = by_row(copy)
        run.lines[count - 1] = run.lines[count - 1][0], [cell(row) for row in seen]
        run.note(first_divergence(expected, seen, name), count - 1)


def _late_actions(ready: TensorDictBase, gpu: Streams) -> TensorDictBase:
    """A copy whose actions, if they are on the GPU, are zeros until the stream gets to them."""
    given = ready.clone()
    pairs = zip(tensors(given), tensors(ready), strict=True)
    late = [(a, b) for (path, a), (_, b) in pairs if path[-1] == "action" and gpu.has(a)]
    for target, _ in late:
        target.zero_()
    gpu.hold()
    for target, source in late:
        gpu.copy(target, source)
    return given
