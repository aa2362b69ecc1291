"""Some rows of a batch, and where they lie in its buffers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain

import torch
from torch import Tensor

from vecspec.reference.batched.layout import Layout, of_rows
from vecspec.reference.batched.rows import Rows
from vecspec.reference.batched.schema import Schema, by_row


class Part:
    """`rows`, in that order, with the schemas of a batch that has only them."""

    def __init__(
        self, rows: Sequence[int], schema: Schema, objects: Schema | None, *, whole: bool
    ) -> None:
        self.rows, self.schema, self.objects, self.whole = rows, schema, objects, whole

    def read(self, layout: Layout, buffers: list[Tensor]) -> list[Tensor]:
        """This part of each buffer of `layout`, which is the whole batch's. It may be a view."""
        if self.whole or not layout.dense or self._stride is not None:
            return self.views(layout, buffers)
        if not buffers or not buffers[0].is_cpu:  # An index would first have to go to the device.
            return [torch.stack([buffer[row] for row in self.rows]) for buffer in buffers]
        index = torch.tensor(self.rows, device="cpu")
        return [buffer.index_select(0, index) for buffer in buffers]

    def views(self, layout: Layout, buffers: list[Tensor]) -> list[Tensor]:
        """Views that cover this part of the buffers. `pieces` cuts values to match."""
        if self.whole:
            return buffers
        if not layout.dense:
            return list(chain.from_iterable(by_row(layout, buffers, self.rows)))
        if self._stride is not None:
            return [buffer[self._stride] for buffer in buffers]
        return [buffer[row] for buffer in buffers for row in self.rows]

    def pieces(self, layout: Layout, values: list[Tensor | None]) -> list[Tensor | None]:
        if self.whole or not layout.dense or self._stride is not None:
            return values
        nothing = [None] * len(self.rows)
        return [piece for value in values for piece in (nothing if value is None else value)]

    @cached_property
    def _stride(self) -> slice | None:
        first, last = self.rows[0], self.rows[-1]
        step = self.rows[1] - first if last != first else 1
        even = step > 0 and list(self.rows) == list(range(first, last + 1, step))
        return slice(first, last + 1, step) if even else None


class Parts:
    """Makes the parts of one batch."""

    def __init__(self, rows: Rows) -> None:
        objects = rows.objects.schema if rows.objects else None
        self.whole = Part(range(len(rows.devices)), rows.schema, objects, whole=True)
        self._tensors, self._objects = _Narrowed(rows.schema), objects and _Narrowed(objects)

    def of(self, rows: list[int]) -> Part:
        if len(rows) == len(self.whole.rows) and rows == sorted(rows):
            return self.whole
        objects = self._objects.to(rows) if self._objects else None
        return Part(rows, self._tensors.to(rows), objects, whole=False)


class _Narrowed:
    """The schemas of some of the rows. For rows that are alike, only their number matters."""

    def __init__(self, schema: Schema) -> None:
        self._dense = schema.outcome.dense

        @lru_cache(maxsize=256)
        def narrow(rows: Sequence[int]) -> Schema:
            outcome, inputs = of_rows(schema.outcome, rows), of_rows(schema.inputs, rows)
            return replace(schema, outcome=outcome, inputs=inputs)

        self._narrow = narrow

    def to(self, rows: list[int]) -> Schema:
        return self._narrow(range(len(rows)) if self._dense else tuple(rows))
