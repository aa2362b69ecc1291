import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import from_dtype

from support.engine_loops import both_loops
from vecspec.reference.engine import compiled
from vecspec.reference.engine import infos as engine_infos

NUMBERS = [
    st.booleans(),
    st.integers(-(2**65), 2**65),
    st.floats(),
    *(from_dtype(np.dtype(code)) for code in "?bhilqBHILQefdF"),
]


def merged(infos, cut):
    pack, merge = engine_infos.pack, engine_infos.merge
    if compiled.row_loop() == "compiled":
        pack, merge = partial(compiled.loop.pack, pack), partial(compiled.loop.merge, merge)
    rows = [row for row, info in enumerate(infos) if info]
    slices = [part for part in (rows[:cut], rows[cut:]) if part]
    parts = [pickle.loads(pickle.dumps(pack({i: infos[i] for i in part}))) for part in slices]
    return merge(parts, len(infos))


def plain(value):
    return value.item() if isinstance(value, np.generic) else value


@st.composite
def nearly_alike_infos(draw):
    shapes = st.dictionaries(st.sampled_from(["a", "b", "", 1]), st.sampled_from(NUMBERS))
    usual = draw(shapes)
    rows = draw(st.lists(st.just(usual) | st.just(usual) | shapes, min_size=1, max_size=4))
    return [{key: draw(values) for key, values in row.items()} for row in rows]


@both_loops
@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(nearly_alike_infos(), st.integers(0, 3))
def test_every_number_comes_back_in_its_row(infos, cut):
    found, keys = merged(infos, cut), {key for info in infos for key in info}
    assert set(found) == keys | {f"_{key}" for key in keys}
    for key in keys:
        assert found[f"_{key}"].tolist() == [key in info for info in infos]
        for info, seen in zip(infos, found[key], strict=True):
            if key in info:
                assert plain(seen) == plain(info[key]) or (seen != seen and info[key] != info[key])


@both_loops
@pytest.mark.parametrize("code", "?bhilqBHILQefdFD")
def test_alike_rows_give_arrays_of_their_own_dtype_that_share_nothing(code):
    kind = np.dtype(code).type
    found = merged([{"flag": True, "x": kind(row)} for row in (0, 1, 0)], cut=2)
    assert (found["x"].dtype, found["x"].tolist()) == (code, [0, 1, 0])
    assert all(array.flags.writeable and array.flags.c_contiguous for array in found.values())
    assert not np.shares_memory(found["_flag"], found["_x"])


@both_loops
def test_rows_with_the_same_keys_in_another_order_are_not_mixed_up():
    for cut in (0, 1):
        found = merged([{"a": 1, "b": 2}, {"b": 3, "a": 4}], cut)
        assert (found["a"].tolist(), found["b"].tolist()) == ([1, 4], [2, 3])
