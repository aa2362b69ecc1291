"""Text, and leaves whose shape changes, through the loops."""

from functools import partial

import gymnasium as gym
import pytest
import torch
from gymnasium.vector import AutoresetMode

from support.batched_gym_rows import Echo, Errand
from support.batched_rows import Diary
from support.loop_rows import IDS, MASK, Constant, flat
from vecspec.reference import (
    BatchedEnv,
    Collector,
    CollectorPool,
    GymVectorEnv,
    env_loop,
    split_trajectories,
)

MISSION, ITEMS = ("observation", "mission"), ("observation", "items")
BATCHERS = [BatchedEnv, *(partial(GymVectorEnv, autoreset_mode=mode) for mode in AutoresetMode)]
# The second row is capped after its third step.
OPTIONS = {"frames_per_batch": 8, "max_frames_per_traj": 3, "init_random_frames": 2}


def errands(batcher=BatchedEnv, **keywords):
    return batcher([partial(Errand, length, **keywords) for length in (2, 9)])


def each_frame(batch, read):
    return [[read(frame) for frame in row.unbind(0)] for row in batch.unbind(0)]


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("batcher", BATCHERS)
def test_text_follows_its_row(batcher, overlap):
    batch = next(Collector(errands(batcher), Constant(), overlap=overlap, **OPTIONS))
    assert batch[MISSION] == [["0.0", "0.1", "1.0", "1.1"], ["0.0", "0.1", "0.2", "1.0"]]
    assert batch["next", MISSION] == [["0.1", "0.2", "1.1", "1.2"], ["0.1", "0.2", "0.3", "1.1"]]
    assert split_trajectories(batch)[MISSION][1:3] == [["1.0", "1.1", None], ["0.0", "0.1", "0.2"]]


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("batcher", BATCHERS)
def test_a_leaf_keeps_the_shape_that_it_had_in_each_frame(batcher, overlap):
    batch = next(Collector(errands(batcher, items=True), Constant(), overlap=overlap, **OPTIONS))
    assert each_frame(batch, lambda it: len(it[ITEMS])) == [[0, 1, 0, 1], [0, 1, 2, 0]]
    assert each_frame(batch, lambda it: len(it["next", ITEMS])) == [[1, 2, 1, 2], [1, 2, 3, 1]]
    assert flat(batch[IDS]) == [[0, 0, 2, 2], [1, 1, 1, 3]]
    assert flat(batch["next", "done"]) == [[0, 1, 0, 1], [0, 0, 1, 0]]
    split = split_trajectories(batch)
    assert split[MASK].sum(1).tolist() == [2, 2, 3, 1]
    assert [len(frame["next", ITEMS]) for frame in split[2].unbind(0)] == [1, 2, 3]


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("batcher", [BatchedEnv, GymVectorEnv])
def test_an_action_may_be_text(batcher, overlap):
    def policy(state):
        return state.set("action", ["go"] * len(state))

    env = batcher([partial(Echo, gym.spaces.Text(5))] * 2)
    batch = next(Collector(env, policy, frames_per_batch=6, init_random_frames=2, overlap=overlap))
    assert batch["action"] == batch["next", "observation"]
    assert [row[1:] for row in batch["action"]] == [["go", "go"]] * 2


def test_objects_that_a_row_goes_on_changing_are_kept_and_saved():
    def pages(collector):
        return each_frame(next(collector), lambda it: len(it["next", "pages"]))

    original, resumed = (Collector(BatchedEnv([Diary] * 2), frames_per_batch=4) for _ in range(2))
    assert pages(original) == [[1, 2]] * 2
    resumed.load_state_dict(original.state_dict())
    assert pages(resumed) == pages(original) == [[3, 1]] * 2


@pytest.mark.parametrize("items", [False, True])
def test_env_loop_gives_the_model_text(items):
    def model(observation, state):
        value = torch.tensor([float(row["mission"]) for row in observation.unbind(0)])
        return torch.zeros(2, 2), value, state

    data = env_loop(errands(items=items), model, initial_state=()).send(3)
    assert flat((10 * data["bootstrap_value"]).round()) == [[1, 2, 11], [1, 2, 3]]


def test_a_pool_carries_both():
    env_fns = [partial(errands, items=items) for items in (True, False)]
    with CollectorPool(env_fns, Constant(), frames_per_batch=12) as pool:
        ragged, wordy = next(pool).unbind(0)
    assert each_frame(ragged, lambda it: len(it["next", ITEMS])) == [[1, 2, 1], [1, 2, 3]]
    for batch in (ragged, wordy):
        missions = each_frame(batch, lambda it: it[MISSION])
        assert missions == [["0.0", "0.1", "1.0"], ["0.0", "0.1", "0.2"]]


@pytest.mark.ecosystem
@pytest.mark.parametrize("overlap", [False, True])
def test_minigrid_is_collected_on_workers(overlap):
    pytest.importorskip("minigrid")
    make = partial(gym.make, "minigrid:MiniGrid-Fetch-5x5-N2-v0", max_episode_steps=4)
    env = BatchedEnv([make] * 2, num_workers=2)
    with Collector(env, Constant(), frames_per_batch=24, seed=3, overlap=overlap) as collector:
        batch = next(collector)
    for row, alone in enumerate([make(), make()]):
        firsts = [alone.reset(seed=seed)[0] for seed in (3 + row, None, None)]
        assert batch[MISSION][row] == [first["mission"] for first in firsts for _ in range(4)]
        images = batch["observation", "image"][row, ::4]
        assert images.tolist() == [first["image"].tolist() for first in firsts]
