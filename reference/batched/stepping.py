"""Stepping the rows of a batch, all together or some at a time."""

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import masks, trees
from vecspec.reference.batched.flights import ENV_ID, Flights, ids_in, with_ids
from vecspec.reference.batched.inputs import Inputs
from vecspec.reference.batched.interface import TensorDictEnv
from vecspec.reference.batched.parts import Part
from vecspec.reference.batched.results import IS_INIT, Results
from vecspec.reference.batched.rows import Given, Rows
from vecspec.reference.batched.usual_inputs import Taken, UsualInputs
from vecspec.reference.engine.batch import Engine
from vecspec.reference.engine.turns import exclusive


class Stepping(TensorDictEnv):
    """The methods of a `BatchedEnv` that turn a state with an action into a transition."""

    _engine: Engine
    _rows: Rows
    _results: Results

    def _prepare_steps(self) -> None:
        """Call this whenever the rows have been built."""
        self._forget_keys()
        self._flights, self._parts = Flights(), self._results.parts
        self._usual = UsualInputs.of(self._rows, self._replaced, self._masks)

    @exclusive
    def step(self, tensordict: TensorDictBase) -> TensorDictBase:
        root, _, given = self._take_whole(tensordict)
        buffers = self._rows.step(given, autoreset=False)
        return self._transition(root, self._results.after_step(buffers))

    @exclusive
    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        root, kept, given = self._take_whole(tensordict)
        buffers = self._rows.step(given, autoreset=True)
        return self._conclude(root, kept, buffers, self._parts.whole, ())

    @exclusive
    def send(
        self, tensordict: TensorDictBase, env_id: Any = None, *, autoreset: bool = True
    ) -> None:
        """Begin to step some rows, and return at once. `recv` gives the results.

        Args:
            tensordict: The state of those rows, with the action set.
            env_id: The rows. By default those of the ``"env_id"`` entry, or else the rows that
                were last returned, which after a reset are all.
            autoreset: Restart a row whose episode ends, as `step_and_maybe_reset` does.
        """
        if ENV_ID in self._outputs:
            raise ValueError(f"The rows have their own {ENV_ID!r}, which recv() would overwrite.")
        own = ids_in(tensordict)
        rows = self._engine.idle_rows(own if env_id is None else env_id)
        if own is not None and own != rows:
            raise ValueError(f"env_id is {rows}, but the TensorDict's {ENV_ID!r} is {own}.")
        self._send(tensordict, rows, autoreset=autoreset)

    @exclusive
    def recv(
        self, batch_size: int | None = None, timeout: float | None = None, env_id: Any = None
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """The transition and the next state of rows that were sent, both with their ``"env_id"``.

        Args:
            batch_size: Wait for the first so many rows to be ready. By default, for all in flight.
            timeout: The seconds after which to raise a `TimeoutError`, which loses nothing.
            env_id: Wait for just these rows, and return them in this order.
        """
        rows, transition, state = self._recv(batch_size, timeout, env_id)
        self._flights.used = True
        return with_ids(transition, rows), with_ids(state, rows)

    @exclusive
    def _step_rows(self, tensordict: TensorDictBase, rows: list[int]) -> TensorDictBase:
        """As `step`, for some of the rows."""
        self._send(tensordict, self._engine.idle_rows(rows), autoreset=False)
        return self._recv(None, None, rows)[1]

    def _check_whole(self, tensordict: TensorDictBase, call: str) -> None:
        self._check_batch(tensordict, call)
        if self._flights.used and (rows := ids_in(tensordict)) and rows != sorted(rows):
            raise ValueError(f"{call}() takes the rows in order, but {ENV_ID!r} is {rows}.")

    def _take_whole(self, tensordict: TensorDictBase) -> Taken:
        """Check a state of all rows, and fill their inputs from it."""
        self._engine.check_ready()
        self._check_whole(tensordict, "step")
        if self._usual and self._results.on_host and (taken := self._usual.take(tensordict)):
            return taken
        root, given = self._hand_over(tensordict, self._parts.whole)
        return root, trees.pruned(root, self._replaced), given

    def _send(self, tensordict: TensorDictBase, rows: list[int], *, autoreset: bool) -> None:
        size = torch.Size((len(rows), *self.batch_size[1:]))
        self._check_batch(tensordict, "send", size)
        if rows:
            root, given = self._hand_over(tensordict, self._parts.of(rows))
            self._flights.add(rows, root, autoreset=autoreset)
            self._rows.send(rows, given, autoreset=autoreset)

    def _recv(self, *wanted: Any) -> tuple[list[int], TensorDictBase, TensorDictBase]:
        rows, buffers = self._rows.recv(*wanted)
        root, staying = self._flights.take(rows, self.device)
        kept = trees.pruned(root, self._replaced)
        return rows, *self._conclude(root, kept, buffers, self._parts.of(rows), staying)

    def _hand_over(self, tensordict: TensorDictBase, part: Part) -> tuple[TensorDictBase, Given]:
        """Fill the rows' inputs. Return the root of their transition, and what they were given."""
        device = self._results.device
        inputs = Inputs.for_step(tensordict, self._rows, part, device)
        root = trees.moved(trees.without(tensordict, self._masks), device)
        return trees.merged(root, inputs.actions(tensordict)), inputs.fill(self._results.link)

    def _conclude(
        self,
        root: TensorDictBase,
        kept: TensorDictBase | None,
        buffers: list[Tensor],
        part: Part,
        staying: Sequence[int],
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """The transition and the next state. Ended rows have restarted, except those `staying`."""
        results = self._results
        outcome, state = results.outcome_and_state(buffers, part)
        transition = self._transition(root, outcome)
        if self._carried:
            written = trees.only(transition.get("next"), self._carried_tree)
            written = trees.mapped(written, lambda leaf: leaf.clone(), results.device)
            kept = written if kept is None else trees.merged(kept, written)
        if self._rows.ended and (self._carried or IS_INIT in results.added):
            restarted = masks.end_masks(outcome, self._flags)
            if staying:
                restarted = masks.zeroed(restarted, self._masks, masks.of_rows(outcome, staying))
            if self._carried and kept is not None:
                kept = masks.zeroed(kept, self._carried_tree, restarted)
            if IS_INIT in results.added:
                results.mark_starts(state, part, restarted)
        return transition, state if kept is None else trees.merged(kept, state)

    def _has_ended(self, transition: TensorDictBase) -> bool:
        return self._rows.ended
