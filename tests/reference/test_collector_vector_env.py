import gymnasium as gym
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from support.loop_rows import (
    IDS,
    Constant,
    assert_same_leaves,
    by_observation,
    flat,
    renamed,
    ticker_fns,
    tickers,
    without_masks,
)
from support.loop_ticker import Ticker
from vecspec.reference import BatchedEnv, Collector, GymVectorEnv


def reference(fns, autoreset_mode):
    return GymVectorEnv(fns, num_workers=0, autoreset_mode=autoreset_mode)


def recurrent(state):
    state["next", "hidden"] = state.get("hidden", torch.zeros(2, 1)) + 1
    return by_observation(state)


def collect(env, policy=recurrent, **options):
    with Collector(env, policy, frames_per_batch=10, total_frames=40, **options) as collector:
        data = torch.cat(list(collector), 1)
    return data.set(IDS, renamed(data[IDS]))


@pytest.mark.parametrize("options", [{}, {"max_frames_per_traj": 2}, {"reset_at_each_iter": True}])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("make", [SyncVectorEnv, reference])
def test_every_autoreset_mode_gives_the_data_of_a_batched_env(make, mode, options):
    data = collect(make(ticker_fns(), autoreset_mode=mode), **options)
    assert_same_leaves(data, collect(tickers(), **options))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_so_does_an_env_that_takes_no_mask(mode):
    assert_same_leaves(collect(without_masks(ticker_fns(), mode)), collect(tickers()))


@pytest.mark.parametrize("shared_memory", [True, False])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_so_does_an_async_env(shared_memory):
    env = gym.vector.AsyncVectorEnv(ticker_fns(), shared_memory=shared_memory)
    assert_same_leaves(collect(env), collect(tickers()))


def assert_unbroken(data):
    """Within a trajectory each step starts where the last one ended, and none follows a done."""
    same = data[IDS].diff() == 0
    assert data["observation"][:, 1:][same].equal(data["next", "observation"][:, :-1][same])
    assert not data["next", "done"][:, :-1][same].any()


def test_the_steps_that_a_simulator_spends_on_resets_are_not_frames():
    env = gym.make_vec("CartPole-v1", 4, vectorization_mode="vector_entry_point")
    data = torch.cat(list(Collector(env, frames_per_batch=80, total_frames=400, seed=0)), 1)
    assert data.batch_size == (4, 100)
    assert data["next", "done"].sum() > 8
    assert (data["next", "reward"] == 1).all()
    assert_unbroken(data)


def test_a_row_that_runs_far_ahead_skips_frames_under_a_new_id():
    env = without_masks(ticker_fns((1, 10**6)))
    with pytest.warns(UserWarning, match="were skipped"):
        data = torch.cat(list(Collector(env, Constant(), frames_per_batch=20, total_frames=400)), 1)
    assert data["observation"][0, :, 0].tolist() == list(range(0, 2000, 10))
    assert data["observation"][1, -1] > 350
    assert_unbroken(data)


class Nested(Ticker):
    def __init__(self, limit, **more):
        super().__init__(limit)
        pair = spaces.Tuple([self.observation_space, spaces.Discrete(9)])
        self.observation_space = spaces.Dict(pair=pair, **more)
        self.action_space = spaces.Dict(move=spaces.Tuple([spaces.Discrete(3)]))

    def observe(self):
        observation = {"pair": (super().observe(), self.steps), "word": "a" + "b" * self.steps}
        return {key: observation[key] for key in self.observation_space}

    def pay(self, action):
        return float(action["move"][0])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_nested_spaces_get_the_keys_of_a_batched_env(mode):
    def policy(state):
        return state.set(("action", "move", "0"), state["observation", "pair", "1"])

    fns = [lambda: Nested(2), lambda: Nested(3)]
    word = spaces.Text(9, charset="ab")
    wordy = [lambda: Nested(2, word=word), lambda: Nested(3, word=word)]
    ours = next(Collector(SyncVectorEnv(wordy, autoreset_mode=mode), policy, frames_per_batch=8))
    theirs = next(Collector(BatchedEnv(fns, num_workers=0), policy, frames_per_batch=8))
    words = [("observation", "word"), ("next", "observation", "word")]
    assert_same_leaves(ours.exclude(*words), theirs)
    assert flat(ours["next", "reward"]) == [[0, 1, 0, 1], [0, 1, 2, 0]]
    assert ours[words[0]] == [["a", "ab", "a", "ab"], ["a", "ab", "abb", "a"]]
    assert ours[words[1]] == [["ab", "abb", "ab", "abb"], ["ab", "abb", "abbb", "ab"]]


def test_after_loading_an_env_that_cannot_be_saved_new_trajectories_start():
    original = Collector(SyncVectorEnv(ticker_fns((9, 9))), frames_per_batch=4)
    next(original)
    resumed = Collector(SyncVectorEnv(ticker_fns((9, 9))), frames_per_batch=4)
    resumed.load_state_dict(original.state_dict())
    batch = next(resumed)
    assert flat(batch["observation"]) == [[0, 1], [0, 1]]
    assert (flat(batch[IDS]), resumed.frames) == ([[2, 2], [3, 3]], 8)


def test_a_cap_is_refused_where_single_rows_cannot_be_reset():
    with pytest.raises(ValueError, match="max_frames_per_traj resets single rows"):
        Collector(without_masks(ticker_fns()), frames_per_batch=2, max_frames_per_traj=3)


@pytest.mark.parametrize(
    ("action", "message"),
    [(torch.zeros(2, 1, dtype=torch.int64), r"shape \[2, 1\]"), (torch.zeros(2), "float32")],
)
def test_an_action_that_does_not_fit_the_space_is_refused(action, message):
    collector = Collector(
        SyncVectorEnv(ticker_fns()), lambda state: state.set("action", action), frames_per_batch=2
    )
    with pytest.raises((ValueError, TypeError), match=message):
        next(collector)


@pytest.mark.filterwarnings("ignore:the rows have unlike spaces")
def test_unlike_rows_are_refused_with_the_way_out():
    with (
        reference([*ticker_fns((2,)), *ticker_fns((2,), width=3)], "NextStep") as env,
        pytest.raises(TypeError, match="Use BatchedEnv"),
    ):
        Collector(env, frames_per_batch=2)


def test_an_action_that_its_dtype_cannot_hold_is_refused():
    def narrow():
        env = Ticker(2)
        env.action_space = spaces.Box(0, 2, (), "int8")
        return env

    collector = Collector(SyncVectorEnv([narrow]), Constant(258), frames_per_batch=1)
    with pytest.raises(ValueError, match="int8 cannot hold"):
        next(collector)
