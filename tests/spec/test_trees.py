import numpy as np
import pytest

from vecspec.conformance.driving.reading import contents, rows_of
from vecspec.spec import Output, PerRow, split_rows
from vecspec.spec.values import Missing, difference, overwrite, row_of, snapshot


@pytest.mark.parametrize(
    ("expected", "seen"),
    [
        (np.array([2**53 + 1]), np.array([2.0**53])),
        (2**53 + 1, np.float64(2**53)),
        (np.zeros(2), np.zeros((2, 1))),
        (0.5, np.array([0.5])),
        ({"a": 1}, {"a": 1, "b": 2}),
        ((1, 2), (1,)),
        ("ab", "a"),
        (1, None),
        (np.zeros(2), Missing()),
    ],
    ids=str,
)
def test_values_that_differ_are_told_apart(expected, seen):
    assert difference(expected, seen)


@pytest.mark.parametrize(
    ("expected", "seen"),
    [
        (np.array([np.nan], np.float32), np.array([np.nan])),
        (True, np.uint8(1)),
        ({"a": 1, "b": "x"}, {"b": np.str_("x"), "a": 1.0}),
        (np.arange(6).reshape(2, 3), np.asfortranarray(np.arange(6).reshape(2, 3))),
    ],
    ids=str,
)
def test_dtype_order_and_layout_make_no_difference(expected, seen):
    assert difference(expected, seen) is None


def test_a_difference_names_its_leaf():
    assert difference({"a": (0, 1)}, {"a": (0, 2)}) == "at ['a'][1], expected 1, saw 2"


def test_a_snapshot_outlives_overwriting():
    value = {"a": (np.arange(3),), "b": np.array([True, False])}
    array, kept = value["a"][0], snapshot(value)
    overwrite(value)
    assert (value, array.tolist(), kept["a"][0].tolist()) == ({}, [99] * 3, [0, 1, 2])


def test_a_tuple_space_is_told_from_a_tuple_of_rows():
    batch = (np.array([1, 2]), np.array([3, 4]))
    assert row_of(batch, 1, 2, like=(0, 0)) == (2, 4)
    assert row_of(batch, 1, 2, like=np.zeros(2)).tolist() == [3, 4]
    assert isinstance(row_of(np.zeros(3), 0, 2), Missing)


def test_actions_split_into_views():
    batch = {"a": np.zeros((2, 3)), "b": (np.arange(2), ("x", "y"))}
    rows = split_rows(batch)
    assert [row["b"] for row in rows] == [(0, "x"), (1, "y")]
    assert np.shares_memory(rows[1]["a"], batch["a"])


def test_masked_infos_are_read_by_their_masks():
    yes_no = np.array([True, False])
    infos = {"n": np.array([5, 0]), "_n": yes_no, "d": {"x": np.array([0, 7])}, "_d": ~yes_no}
    rows = read_rows(Output(np.zeros((2, 1)), infos=infos), [None] * 2)
    assert [row.info for row in rows] == [{"n": 5}, {"d": {"x": 7}}]


def test_a_dense_final_observation_counts_only_for_ended_rows():
    flags = np.array([False, True])
    output = Output(np.zeros(2), np.zeros(2), flags, flags, final_observations=np.array([3, 4]))
    assert [row.final_observation for row in read_rows(output, [None] * 2)] == [None, 4]


def test_an_output_may_cover_only_some_rows():
    rows = read_rows(Output(PerRow([8]), rows=[2]), [None] * 3)
    assert [row and row.observation for row in rows] == [None, None, 8]


def read_rows(output, likes):
    return rows_of(snapshot(contents(output)), likes)


def test_an_info_that_holds_itself_is_copied_and_overwritten():
    shared = np.zeros(2)
    info = {"costs": [shared, shared]}
    info["final_info"] = np.array([info, None])
    info["again"] = [info]
    copied = snapshot(info)
    assert difference(copied["costs"], [[0, 0], [0, 0]]) is None
    assert difference(copied, snapshot(info)) is None
    overwrite(info)
    assert info == {} and shared.all()


def test_a_tensordicts_entry_that_is_no_tensor_is_passed_over():
    tensordict = pytest.importorskip("tensordict")
    data = tensordict.TensorDict(reward=np.ones(1))
    overwrite([tensordict.NonTensorData("left"), data])
    assert data["reward"].tolist() == [0]
