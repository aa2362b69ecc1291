import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tensordict import LazyStackedTensorDict, NonTensorData, TensorDict

from support.loop_rows import IDS, MASK, assert_same_leaves, flat
from vecspec.reference import split_trajectories
from vecspec.reference.loops.stacking import stack_steps


def frames(ids):
    ids = torch.tensor(ids)
    numbers = torch.arange(1.0, ids.numel() + 1).reshape(*ids.shape, 1)
    return TensorDict({"number": numbers, IDS: ids}, ids.shape)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.data(), st.integers(1, 4), st.integers(1, 6))
def test_it_equals_grouping_each_row_by_id(data, rows, length):
    row = st.lists(st.integers(0, 2), min_size=length, max_size=length)
    batch = frames([data.draw(row) for _ in range(rows)])
    expected = [
        [number for _, number in group]
        for ids, numbers in zip(flat(batch[IDS]), flat(batch["number"]), strict=True)
        for _, group in itertools.groupby(zip(ids, numbers, strict=True), lambda pair: pair[0])
    ]
    longest = max(map(len, expected))
    split = split_trajectories(batch)
    assert flat(split["number"]) == [each + [0] * (longest - len(each)) for each in expected]
    assert split[MASK].equal(split["number"][..., 0] > 0)
    assert_same_leaves(split_trajectories(split), split)


def test_without_ids_the_deciding_done_flags_split_the_batch():
    batch = frames([[0] * 3] * 2).exclude("collector")
    batch["next", "agents", "done"] = torch.tensor([[0, 1, 0], [0, 0, 0]]).bool()[..., None]
    assert flat(split_trajectories(batch)["number"]) == [[1, 2, 0], [3, 0, 0], [4, 5, 6]]
    batch["next", "done"] = torch.tensor([[1, 0, 0], [0, 0, 1]]).bool()[..., None]
    split = split_trajectories(batch)
    assert flat(split["number"]) == [[1, 0, 0], [2, 3, 0], [4, 5, 6]]
    assert split[IDS][:, 0].tolist() == [0, 1, 2]


def test_the_input_is_unchanged_and_each_frame_gets_its_gradient_once():
    batch = frames([[0, 1, 1]])
    before = batch.clone()
    batch["number"].requires_grad_()
    split = split_trajectories(batch)
    split["number"].sum().backward()
    split.detach().zero_()
    assert flat(batch["number"].grad) == [[1, 1, 1]]
    assert_same_leaves(batch.detach(), before)


def test_lazy_stacks_of_agents_and_of_steps_are_split():
    batch = frames([[0, 1, 1]])
    agents = [TensorDict({"seen": torch.ones(1, 3, width)}, [1, 3]) for width in (2, 5)]
    batch["agents"] = LazyStackedTensorDict(*agents, stack_dim=2)
    split = split_trajectories(LazyStackedTensorDict(*batch.unbind(1), stack_dim=1))
    assert split["agents"].batch_size == (2, 2, 2)
    assert flat(split["agents"][:, :, 1]["seen"].sum(-1)) == [[5, 0], [5, 5]]


def test_objects_are_padded_with_none():
    batch = frames([0, 1, 1])
    batch["word"] = torch.stack([NonTensorData(word) for word in "abc"])
    assert split_trajectories(batch)["word"] == [["a", None], ["b", "c"]]


def test_a_leaf_that_grows_is_kept_exactly_also_when_it_is_padded():
    sizes = zip((0, 1, 1), (1, 2, 3), strict=True)
    steps = [frames([id_]).set("queue", torch.ones(1, size)) for id_, size in sizes]
    batch = stack_steps(steps)
    assert [step["queue"].shape for step in batch.unbind(1)] == [(1, 1), (1, 2), (1, 3)]
    split = split_trajectories(batch)
    queues = [[step["queue"].tolist() for step in each] for each in split]
    assert queues == [[[1], [0]], [[1, 1], [1, 1, 1]]]
    assert flat(split[MASK]) == [[1, 0], [1, 1]]


def test_a_batch_without_time_or_without_ids_and_flags_is_refused():
    with pytest.raises(ValueError, match="time"):
        split_trajectories(TensorDict())
    with pytest.raises(KeyError, match="neither"):
        split_trajectories(frames([0]).exclude("collector"))


def test_non_tensor_entries_are_padded_in_a_batch_with_a_device():
    batch = frames([[0, 0, 1]]).to("cpu").set_non_tensor("note", "a")
    assert split_trajectories(batch)["note"] == [["a", "a"], ["a", None]]
