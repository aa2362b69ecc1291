import functools
import io
import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tensordict import LazyStackedTensorDict, TensorDict
from tensordict.nn import InteractionType
from tensordict.nn.probabilistic import interaction_type

from support.loop_rows import (
    IDS,
    MASK,
    VERSION,
    Constant,
    assert_same_leaves,
    by_observation,
    cartpoles,
    flat,
    renamed,
    tickers,
)
from support.loop_ticker import Ticker
from vecspec.reference import BatchedEnv, Collector, split_trajectories


@pytest.mark.parametrize("num_workers", [0, 2])
def test_ids_and_splits_across_batches_equal_those_worked_out_on_paper(num_workers):
    env = tickers((2, 3), num_workers)
    with Collector(env, by_observation, frames_per_batch=10, total_frames=20) as collector:
        first, second = collector
    assert (first.batch_size, first.names) == ((2, 5), [None, "time"])
    assert flat(first[IDS]) == [[0, 0, 2, 2, 4], [1, 1, 1, 3, 3]]
    assert flat(second[IDS]) == [[4, 5, 5, 7, 7], [3, 6, 6, 6, 8]]
    assert flat(second["observation"]) == [[21, 30, 31, 40, 41], [12, 20, 21, 22, 30]]
    assert flat(second["next", "observation"]) == [[22, 31, 32, 41, 42], [13, 21, 22, 23, 31]]
    assert flat(second["next", "truncated"]) == [[1, 0, 1, 0, 1], [1, 0, 0, 1, 0]]
    split = split_trajectories(second)
    assert flat(split["observation"]) == [
        [21, 0, 0],
        [30, 31, 0],
        [40, 41, 0],
        [12, 0, 0],
        [20, 21, 22],
        [30, 0, 0],
    ]
    assert split[MASK].sum(1).tolist() == [1, 2, 2, 1, 3, 1]
    assert split[IDS][:, 0].tolist() == [4, 5, 7, 3, 6, 8]


def one_row_at_a_time(row, steps, length, cap, reset_at_each_iter):
    """(trajectory, observation, next observation, reward, terminated, truncated) for each step."""
    trajectory, over = -1, False
    for step in range(steps):
        for _ in range(over + (step == 0 or (reset_at_each_iter and step % length == 0))):
            (observation,), _ = row.reset()
            trajectory += 1
        (following,), reward, terminated, truncated, _ = row.step(int(observation) % 3)
        truncated = truncated or row.steps == cap
        yield trajectory, observation, following, reward, terminated, truncated
        observation, over = following, terminated or truncated


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(
    rows=st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=4),
    length=st.integers(1, 5),
    cap=st.none() | st.integers(1, 5),
    reset_at_each_iter=st.booleans(),
)
def test_it_equals_a_loop_over_one_row_at_a_time(rows, length, cap, reset_at_each_iter):
    fns = [functools.partial(Ticker, *row) for row in rows]
    with Collector(
        BatchedEnv(fns, num_workers=0),
        by_observation,
        frames_per_batch=length * len(rows),
        total_frames=3 * length * len(rows),
        max_frames_per_traj=cap,
        reset_at_each_iter=reset_at_each_iter,
    ) as collector:
        data = torch.cat(list(collector), 1)
    naive = torch.tensor(
        [list(one_row_at_a_time(fn(), 3 * length, length, cap, reset_at_each_iter)) for fn in fns]
    )
    ids = naive[..., 0] + 100 * torch.arange(len(rows))[:, None]
    assert renamed(data[IDS]).equal(renamed(ids))
    results = [("next", key) for key in ("observation", "reward", "terminated", "truncated")]
    for column, key in enumerate(["observation", *results], 1):
        assert flat(data[key]) == naive[..., column].tolist(), key
    assert data["next", "done"].equal(data["next", "terminated"] | data["next", "truncated"])


def test_the_batch_that_reaches_total_frames_is_whole_and_the_last():
    collector = Collector(tickers(), frames_per_batch=4, total_frames=10)
    assert [batch.numel() for batch in collector] == [4, 4, 4]
    assert list(collector) == []


def test_a_batch_belongs_to_the_caller():
    kept = Collector(tickers(), by_observation, frames_per_batch=2)
    spoiled = Collector(tickers(), by_observation, frames_per_batch=2)
    for expected in [next(kept) for _ in range(5)]:
        batch = next(spoiled)
        assert_same_leaves(batch, expected)
        batch.apply_(lambda leaf: leaf.fill_(1))


def test_a_policy_may_reuse_its_output_tensor():
    action = torch.zeros(2, dtype=torch.int64)
    collector = Collector(
        tickers(), lambda state: state.set("action", action.add_(1).fmod_(3)), frames_per_batch=6
    )
    assert flat(next(collector)["action"]) == [[1, 2, 0]] * 2


def test_a_policy_may_return_a_new_tensordict_and_runs_exploring_without_gradient():
    def policy(state):
        assert interaction_type() is InteractionType.RANDOM
        assert not torch.is_grad_enabled()
        return TensorDict(action=torch.tensor([1, 2]), batch_size=[2])

    batch = next(Collector(tickers(), policy, frames_per_batch=4))
    assert flat(batch["next", "reward"]) == [[1, 1], [2, 2]]
    assert flat(batch["observation"]) == [[0, 1], [0, 1]]


def test_a_recurrent_state_is_zeroed_where_a_row_ends_or_is_capped():
    def recurrent(state):
        state["next", "hidden"] = state.get("hidden", torch.zeros(2, 1)) + 1
        return by_observation(state)

    collector = Collector(tickers((2, 9)), recurrent, frames_per_batch=12, max_frames_per_traj=3)
    assert flat(next(collector)["hidden"]) == [[0, 1, 0, 1, 0, 1], [0, 1, 2, 0, 1, 2]]


def test_warm_up_frames_are_random_and_have_the_keys_of_later_frames():
    def policy(state):
        return Constant(2)(state).set("log_prob", torch.ones(2))

    collector = Collector(tickers(), policy, frames_per_batch=40, init_random_frames=60, seed=0)
    first, second = next(collector), next(collector)
    assert set(first["action"].flatten().tolist()) == {0, 1, 2}
    assert not first["log_prob"].any()
    assert flat(second["log_prob"]) == [[0] * 10 + [1] * 10] * 2
    assert (second["action"][:, 10:] == 2).all()


def test_postproc_gives_what_is_yielded_and_padding_does_not_count_as_frames():
    collector = Collector(tickers(), frames_per_batch=10, postproc=split_trajectories)
    assert next(collector).batch_size == (5, 3)
    assert collector.frames == 10


def test_batches_are_kept_on_the_storing_device():
    collector = Collector(
        tickers(), frames_per_batch=6, storing_device="meta", max_frames_per_traj=2
    )
    assert {leaf.device.type for leaf in next(collector).values(True, True)} == {"meta"}


def test_a_copy_of_the_policy_runs_on_the_policy_device():
    seen = set()

    class Spy(Constant):
        def forward(self, state):
            seen.update([self.action.device.type, state["observation"].device.type])
            return TensorDict(action=torch.ones(2, dtype=torch.int64), batch_size=[2])

    policy = Spy()
    batch = next(Collector(tickers(), policy, frames_per_batch=4, policy_device="meta"))
    assert seen == {"meta"}
    assert policy.action.device.type == batch["observation"].device.type == "cpu"


def test_frames_say_which_weights_made_them():
    collector = Collector(tickers(), Constant(), frames_per_batch=2, track_policy_version=True)
    before = next(collector)
    assert collector.update_policy_weights_(Constant(2)) == 1
    after = next(collector)
    assert (flat(before[VERSION]), flat(before["action"])) == ([[0], [0]], [[0], [0]])
    assert (flat(after[VERSION]), flat(after["action"])) == ([[1], [1]], [[2], [2]])


def test_a_seed_gives_the_same_data_after_any_history_and_leaves_torch_alone():
    before = torch.get_rng_state()
    fresh = next(Collector(cartpoles(), frames_per_batch=30, seed=0))
    used = Collector(cartpoles(), frames_per_batch=30, seed=7)
    assert not next(used)["observation"].equal(fresh["observation"])
    used.set_seed(0)
    assert_same_leaves(next(used).exclude("collector"), fresh.exclude("collector"))
    assert not fresh["observation"][0, 0].equal(fresh["observation"][1, 0])
    assert torch.get_rng_state().equal(before)


def whole_batch():
    return next(Collector(tickers(), by_observation, frames_per_batch=12))


def test_an_interrupt_gives_a_short_batch_and_the_next_goes_on_from_there():
    calls = itertools.count(1)

    def policy(state):
        if next(calls) == 2:
            collector.interrupt()
        return by_observation(state)

    collector = Collector(tickers(), policy, frames_per_batch=8)
    short, full = next(collector), next(collector)
    assert (short.batch_size, collector.frames) == ((2, 2), 12)
    assert_same_leaves(torch.cat([short, full], 1), whole_batch())


def test_an_interruptor_stops_a_batch():
    class Stopped:
        def collection_stopped(self):
            return True

    assert next(Collector(tickers(), frames_per_batch=8, interruptor=Stopped())).shape == (2, 1)


def test_no_frame_is_lost_to_an_exception_in_the_policy():
    calls = itertools.count(1)

    def policy(state):
        if next(calls) == 4:
            raise KeyboardInterrupt
        return by_observation(state)

    collector = Collector(tickers(), policy, frames_per_batch=12)
    with pytest.raises(KeyboardInterrupt):
        next(collector)
    assert_same_leaves(next(collector), whole_batch())


def test_after_a_row_fails_the_batch_goes_on_with_new_trajectories():
    env, limits = tickers((9, 9)), iter([9, None, 9, 9])

    def policy(state):
        env.set_attr("limit", next(limits))
        return by_observation(state)

    collector = Collector(env, policy, frames_per_batch=6)
    with pytest.raises(TypeError, match="row 0"):
        next(collector)
    batch = next(collector)
    assert flat(batch["observation"]) == [[0, 10, 11]] * 2
    assert flat(batch[IDS]) == [[0, 2, 2], [1, 3, 3]]
    assert flat(batch["next", "done"]) == flat(batch["next", "truncated"]) == [[1, 0, 0]] * 2


def test_a_policy_that_raises_stop_iteration_does_not_pass_for_the_end():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(Collector(tickers(), lambda state: next(iter(())), frames_per_batch=2))


def through_a_file(state_dict):
    file = io.BytesIO()
    torch.save(state_dict, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


def test_a_state_dict_resumes_in_the_middle_of_episodes():
    options = {"frames_per_batch": 10, "total_frames": 30, "max_frames_per_traj": 4}
    original = Collector(tickers((2, 9)), Constant(2), **options)
    next(original)
    saved = original.state_dict()
    rest = torch.cat(list(original), 1)
    resumed = Collector(tickers((2, 9)), Constant(0), **options)
    resumed.load_state_dict(through_a_file(saved))
    assert_same_leaves(torch.cat(list(resumed), 1), rest)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2"),
        ({"traj_ids": torch.zeros(3)}, r"batch size \[3\]"),
        ({"policy": {"action": torch.zeros(2)}}, r"'action': expected shape \[\], saw shape \[2\]"),
    ],
)
def test_a_state_dict_that_does_not_fit_is_refused_and_changes_nothing(change, message):
    collector = Collector(tickers(), Constant(), frames_per_batch=2)
    saved = collector.state_dict()
    next(collector)
    with pytest.raises(ValueError, match=message):
        collector.load_state_dict(saved | change)
    assert flat(next(collector)["observation"]) == [[1], [1]]


def test_rows_that_differ_keep_their_shapes_and_schedules():
    env = BatchedEnv([lambda: Ticker(2, width=1), lambda: Ticker(9, width=4)], num_workers=0)
    batch = next(Collector(env, Constant(), frames_per_batch=10, max_frames_per_traj=3))
    assert isinstance(batch, LazyStackedTensorDict)
    assert batch[0]["observation"].tolist() == [[0], [1], [10], [11], [20]]
    assert batch[1]["observation"].tolist() == [[step] * 4 for step in (0, 1, 2, 10, 11)]
    assert flat(batch[IDS]) == [[0, 0, 2, 2, 4], [1, 1, 1, 3, 3]]
    split = split_trajectories(batch)
    assert [each["observation"].shape for each in split] == [(3, 1)] * 3 + [(3, 4)] * 2
    assert split[4]["observation"][:, 0].tolist() == [10, 11, 0]


def test_rows_that_differ_take_warm_up_frames_and_a_recurrent_state():
    def policy(state):
        state["next", "hidden"] = state.get("hidden", torch.zeros(2, 1)) + 1
        return Constant()(state)

    env = BatchedEnv([lambda: Ticker(2, width=1), lambda: Ticker(9, width=4)], num_workers=0)
    batch = next(Collector(env, policy, frames_per_batch=10, init_random_frames=2))
    assert batch.stack_dim == 0
    assert flat(batch["hidden"]) == [[0, 0, 0, 1, 0], [0, 0, 1, 2, 3]]


def test_shutdown_closes_the_env_may_be_repeated_and_is_final():
    env = tickers()
    Collector(env, frames_per_batch=2).shutdown(close_env=False)
    collector = Collector(env, frames_per_batch=2)
    next(collector)
    collector.shutdown()
    collector.shutdown()
    with pytest.raises(RuntimeError, match="shut down"):
        next(collector)
    with pytest.raises(Exception, match="closed"):
        env.reset()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"frames_per_batch": 5}, ValueError, "frames_per_batch=5 does not divide among the 2 r"),
        ({"total_frames": 7}, ValueError, "total_frames=7 does not divide"),
        ({"init_random_frames": 3}, ValueError, "init_random_frames=3 does not divide"),
        ({"frames_per_batch": 0}, ValueError, "at least 1"),
        ({"frames_per_batch": 2.5}, TypeError, "whole number"),
        ({"max_frames_per_traj": 0}, ValueError, "max_frames_per_traj"),
        ({"storing_device": "cuda:99"}, ValueError, "storing_device='cuda:99'"),
        ({"policy": 3}, TypeError, "callable"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        Collector(tickers(), **{"frames_per_batch": 4} | options)


def test_a_single_env_is_refused_with_the_way_out():
    with pytest.raises(TypeError, match="BatchedEnv"):
        Collector(Ticker(2), frames_per_batch=4)


@pytest.mark.parametrize(
    ("policy", "message"),
    [(lambda state: state, "policy set no action"), (lambda state: None, "returned a NoneType")],
)
def test_a_policy_that_sets_no_action_is_told_so(policy, message):
    with pytest.raises((KeyError, TypeError), match=message):
        next(Collector(tickers(), policy, frames_per_batch=4))


class Pair:
    """Two agents whose flags lie under `where`. The first is done on every second step."""

    def __init__(self, where):
        self.where, self.counts = where, torch.zeros(2, 1)

    def observe(self):
        done = (self.counts >= 2) & torch.tensor([[True], [False]])
        agents = TensorDict({"count": self.counts.clone(), "done": done}, [2])
        team = {("team", "done"): torch.tensor([False])} if len(self.where) > 1 else {}
        return TensorDict({self.where: agents, **team})

    def fake_tensordict(self):
        return TensorDict(action=torch.zeros(1), next=self.observe().set("reward", torch.zeros(1)))

    def reset(self, tensordict=None):
        mask = None if tensordict is None else tensordict.get((*self.where, "_reset"), None)
        self.counts = self.counts * (0 if mask is None else ~mask)
        return self.observe()

    def step(self, tensordict):
        self.counts = self.counts + 1
        return TensorDict(next=self.observe().set("reward", torch.zeros(1)))

    def rand_action(self, tensordict=None):
        return TensorDict(action=torch.zeros(1))

    def set_seed(self, seed):
        pass


def test_a_flag_inside_another_done_group_starts_no_trajectory():
    env = BatchedEnv([lambda: Pair(("team", "agents"))], num_workers=0)
    assert flat(next(Collector(env, frames_per_batch=4))[IDS]) == [[0, 0, 0, 0]]


def test_the_cap_restarts_every_agent_although_one_has_just_ended():
    env = BatchedEnv([lambda: Pair(("agents",))], num_workers=0)
    batch = next(Collector(env, frames_per_batch=4, max_frames_per_traj=2))
    assert batch["agents", "count"][0, :, 1, 0].tolist() == [0, 1, 0, 1]
