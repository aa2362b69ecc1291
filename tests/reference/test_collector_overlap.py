import itertools
from functools import partial

import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st

from support.engine_rows import gated
from support.loop_rows import (
    IDS,
    Constant,
    assert_same_leaves,
    by_observation,
    flat,
    ticker_fns,
    tickers,
)
from support.loop_ticker import Ticker
from vecspec.reference import BatchedEnv, Collector, GymVectorEnv, StepCounter, TransformedEnv

BATCHERS = [
    partial(BatchedEnv, is_init=True),
    *(partial(GymVectorEnv, autoreset_mode=mode) for mode in AutoresetMode),
]


class Thrifty:
    """A recurrent policy that reuses one tensor for an output, and scales its input in place."""

    def __init__(self):
        self.note = torch.zeros(9, 1)

    def __call__(self, state):
        observation = state["observation"]
        state["next", "hidden"] = state.get("hidden", torch.zeros_like(observation)) + observation
        state["note"] = self.note[: len(state)].copy_(observation)
        observation.mul_(2)
        return by_observation(state)


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(
    rows=st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=5),
    batcher=st.sampled_from(BATCHERS),
    length=st.integers(1, 5),
    cap=st.none() | st.integers(1, 5),
    random_steps=st.integers(0, 2),
    reset_at_each_iter=st.booleans(),
)
def test_its_batches_equal_those_of_lockstep(
    rows, batcher, length, cap, random_steps, reset_at_each_iter
):
    ours, lockstep = (
        Collector(
            batcher([partial(Ticker, *row) for row in rows]),
            Thrifty(),
            frames_per_batch=length * len(rows),
            total_frames=3 * length * len(rows),
            max_frames_per_traj=cap,
            init_random_frames=random_steps * len(rows),
            reset_at_each_iter=reset_at_each_iter,
            seed=0,
            overlap=overlap,
        )
        for overlap in (True, False)
    )
    for batch, expected in zip(ours, lockstep, strict=True):
        assert_same_leaves(batch, expected)


@pytest.mark.parametrize("batcher", [BatchedEnv, partial(GymVectorEnv, autoreset_mode="SameStep")])
def test_the_policy_acts_on_one_half_while_the_other_steps(batcher, tmp_path):
    """Each call holds up its own rows and frees the others, so lockstep would never finish."""
    seen = []

    def policy(state):
        rows = state["env_id"].tolist()
        seen.append((rows, state["observation"][:, 2].tolist()))
        for row in range(4):
            (tmp_path / str(row)).unlink(missing_ok=True)
        for row in rows if len(seen) < 6 else ():
            (tmp_path / str(row)).touch()
        return Constant()(state)

    env = batcher(gated(tmp_path, 9, 9, 9, 9), num_workers=4, context="fork", timeout=60)
    with Collector(env, policy, frames_per_batch=12, overlap=True) as collector:
        batch = next(collector)
    assert seen == [(rows, [step] * 2) for step in range(3) for rows in ([0, 2], [1, 3])]
    assert batch["observation"].tolist() == [[[row, 0, t] for t in range(3)] for row in range(4)]


def collector(policy=by_observation, overlap=True, **options):
    options = {"frames_per_batch": 12, "max_frames_per_traj": 5} | options
    return Collector(tickers((2, 9, 3)), policy, overlap=overlap, **options)


@pytest.mark.parametrize("overlaps", [(True, True), (True, False), (False, True)])
def test_a_state_dict_and_a_reset_act_as_in_lockstep(overlaps):
    original, resumed = (collector(overlap=overlap) for overlap in overlaps)
    lockstep = collector(overlap=False)
    next(original), next(lockstep)
    resumed.load_state_dict(original.state_dict())
    for _ in range(2):
        assert_same_leaves(next(resumed), next(lockstep))
        resumed.reset(), lockstep.reset()


@pytest.mark.parametrize("call", range(1, 7))
def test_no_frame_is_lost_to_an_exception_in_the_policy(call):
    calls = itertools.count(1)

    def policy(state):
        if next(calls) == call:
            raise KeyboardInterrupt
        return by_observation(state)

    ours = collector(policy)
    with pytest.raises(KeyboardInterrupt):
        next(ours)
    ours.state_dict()
    assert_same_leaves(next(ours), next(collector(overlap=False)))


@pytest.mark.parametrize(("call", "steps"), [(1, 1), (2, 1), (3, 2), (4, 2)])
def test_an_interrupt_ends_the_batch_after_the_step_of_both_halves(call, steps):
    calls = itertools.count(1)

    def policy(state):
        if next(calls) == call:
            ours.interrupt()
        return by_observation(state)

    ours, lockstep = collector(policy), collector(overlap=False, frames_per_batch=3 * (steps + 4))
    short = next(ours)
    assert short.batch_size == (3, steps)
    assert_same_leaves(torch.cat([short, next(ours)], 1), next(lockstep))


def test_an_interruptor_is_asked_once_a_step():
    class Counting:
        asked = 0

        def collection_stopped(self):
            self.asked += 1
            return self.asked == 6

    ours = collector(interruptor=Counting())
    assert [next(ours).shape[1] for _ in range(3)] == [4, 2, 4]


@pytest.mark.parametrize("batcher", [BatchedEnv, GymVectorEnv])
@pytest.mark.parametrize("row", [0, 1])
def test_after_a_row_fails_the_batch_goes_on_with_new_trajectories(batcher, row):
    class Brittle(Ticker):
        def pay(self, action):
            return 1 / (self.episode or 2 - self.steps)

    env_fns = [partial(Brittle if index == row else Ticker, 9) for index in range(2)]
    ours = Collector(batcher(env_fns), by_observation, frames_per_batch=6, overlap=True)
    with pytest.raises(ZeroDivisionError, match=f"row {row}"):
        next(ours)
    batch = next(ours)
    assert flat(batch["observation"]) == [[0, 10, 11]] * 2
    assert flat(batch[IDS]) == [[0, 2, 2], [1, 3, 3]]
    assert flat(batch["next", "truncated"]) == [[1, 0, 0]] * 2


def test_rows_that_differ_keep_their_shapes():
    env_fns = [partial(Ticker, 2, width=width) for width in (1, 2, 1)]
    ours, lockstep = (
        next(Collector(BatchedEnv(env_fns), Constant(1), frames_per_batch=9, overlap=overlap))
        for overlap in (True, False)
    )
    for row in range(3):
        assert_same_leaves(ours[row], lockstep[row])


@pytest.mark.parametrize(
    "make", [lambda: TransformedEnv(tickers(), StepCounter()), lambda: SyncVectorEnv(ticker_fns())]
)
def test_an_env_that_cannot_step_some_rows_is_refused(make):
    with pytest.raises(TypeError, match="needs an unwrapped BatchedEnv or GymVectorEnv"):
        Collector(make, by_observation, frames_per_batch=2, overlap=True)
