import copy
import functools
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.error import ClosedEnvironmentError
from gymnasium.utils.env_checker import data_equivalence

from support.engine_rows import Flaky, raise_unpicklable
from support.loop_ticker import Chatty, Ticker
from vecspec.reference import GymVectorEnv

pytestmark = pytest.mark.ecosystem


@pytest.fixture(scope="module")
def vec_env():
    return pytest.importorskip("stable_baselines3.common.vec_env")


def face(env_fns, **options):
    return GymVectorEnv(env_fns, **options).as_sb3()


CHATTY = [functools.partial(Chatty, limit, terminates=limit == 3) for limit in (2, 3, 1)]
CARTPOLES = [functools.partial(gym.make, "CartPole-v1", max_episode_steps=12)] * 3


def tour(env):
    env.seed(7)
    env.set_options([{"level": 1}, {}, {"level": 3}])
    for _ in range(2):
        yield env.reset(), copy.deepcopy(env.reset_infos)
        for step in range(7):
            yield env.step(np.array([step % 3, 1, 2])), copy.deepcopy(env.reset_infos)


@pytest.mark.parametrize(
    ("mode", "num_workers"), [("NextStep", 0), ("SameStep", 0), ("Disabled", 0), ("NextStep", 2)]
)
def test_every_result_has_the_values_and_types_of_dummy_vec_env(vec_env, mode, num_workers):
    with face(CHATTY, autoreset_mode=mode, num_workers=num_workers) as env:
        assert isinstance(env, vec_env.VecEnv)
        for ours, theirs in zip(list(tour(env)), tour(vec_env.DummyVecEnv(CHATTY)), strict=True):
            assert data_equivalence(ours, theirs, exact=True), (ours, theirs)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_indices_choose_rows_and_workers_never_load_torch(vec_env, num_workers):
    from stable_baselines3.common.monitor import Monitor

    class Own(gym.Wrapper):
        def loaded(self):
            return "torch" in __import__("sys").modules

    fns = [lambda: Own(Ticker(2)), lambda: Own(gym.wrappers.TimeLimit(Ticker(3), 9))] * 2
    with face(fns, num_workers=num_workers) as env:
        env.set_attr("limit", [5], indices=[0, -1])
        assert env.get_attr("limit") == [[5], 3, 2, [5]]
        assert env.get_attr("unwrapped", np.int64(3))[0].limit == [5]
        assert env.get_attr("limit", iter([2, 1, 2])) == [2, 3, 2]
        assert env.get_attr("limit", []) == []
        assert callable(env.get_attr("pay", 0)[0])
        assert [first[0] for first, _ in env.env_method("reset", indices=[1, 1])] == [0, 10]
        assert env.get_attr("episode") == [-1, 1, -1, -1]
        assert env.env_method("pay", action=2, indices=3) == [2.0]
        assert env.has_attr("pay") and not env.has_attr("action_masks")
        with pytest.raises(AttributeError, match="action_masks"):
            env.get_attr("action_masks")
        with pytest.raises(IndexError):
            env.set_attr("limit", 0, indices=[1, 4])
        assert env.get_attr("limit", 1) == [3]

        assert env.env_is_wrapped(gym.wrappers.TimeLimit) == [False, True] * 2
        assert env.env_is_wrapped(Own, 1) == env.env_is_wrapped(gym.Wrapper, 0) == [True]
        assert env.env_is_wrapped(Monitor) == [False] * 4
        assert env.env_method("loaded") == [not num_workers] * 4


def test_nested_actions_come_one_for_each_row(vec_env):
    def row():
        ticker = Ticker(9)
        ticker.action_space = spaces.Dict(move=spaces.Tuple([spaces.Discrete(3)] * 2))
        ticker.pay = lambda action: 10.0 * action["move"][0] + action["move"][1]
        return ticker

    with face([row] * 2) as env:
        env.reset()
        with pytest.raises(ValueError, match=r"actions\[1\] has keys"):
            env.step([{"move": (1, 2)}, {"move": (1, 2), "jump": 1}])
        observations, rewards, *_ = env.step([{"move": (1, 2)}, {"move": (2, 0)}])
    assert (observations.tolist(), rewards.tolist()) == ([[1], [1]], [12, 20])


def test_a_reset_cancels_a_step_and_misuse_is_refused(vec_env):
    with GymVectorEnv(CHATTY) as batch:
        env = batch.as_sb3()
        with pytest.raises(ValueError, match="options has length 2"):
            env.set_options([{}, {}])
        env.reset()
        env.step_async(np.zeros(3, int))
        env.seed(0)
        assert env.reset().tolist() == [[0]] * 3
        with pytest.raises(Exception, match="step_async"):
            env.step_wait()
        env.close()
        with pytest.raises(ClosedEnvironmentError):
            batch.reset()


@pytest.mark.parametrize(
    ("odd", "space"), [({"width": 2}, "observation"), ({"start": 1}, "action")]
)
@pytest.mark.filterwarnings("ignore:the rows have unlike spaces")
def test_rows_that_one_space_cannot_describe_are_refused(vec_env, odd, space):
    with pytest.raises(ValueError, match=f"one {space}_space for all rows.* row 1 has"):
        face([lambda: Ticker(2), lambda: Ticker(2, **odd)])


@pytest.mark.filterwarnings("ignore:rebuilding")
def test_a_rebuilt_row_ends_as_at_a_time_limit(vec_env, tmp_path):
    env_fns = [functools.partial(Flaky, row, 9, tmp_path, raise_unpicklable) for row in range(2)]
    with face(env_fns, num_workers=0, on_failure="restart") as env:
        env.reset()
        env.step([0, 0])
        (tmp_path / "step-1").touch()
        observations, rewards, dones, (sound, failed) = env.step([0, 0])
    assert (observations[:, 2].tolist(), rewards.tolist()) == ([2, 0], [1, 0])
    assert dones.tolist() == [False, True] and "row_failed" not in sound
    assert failed["row_failed"] and failed["TimeLimit.truncated"]
    assert failed["terminal_observation"].tolist() == [1, 0, 1]


def test_a_copy_goes_on_from_the_same_place(vec_env):
    with face(CHATTY) as env:
        env.reset()
        env.step(np.zeros(3, int))
        with copy.deepcopy(env) as twin:
            assert twin.reset_infos == env.reset_infos
            assert data_equivalence(twin.step([1, 1, 1]), env.step([1, 1, 1]), exact=True)


def test_frames_are_tiled(vec_env):
    class Painted(Ticker):
        render_mode = "rgb_array"

        def render(self):
            return np.full((1, 1, 3), self.limit, np.uint8)

    with face([lambda: Painted(2), lambda: Painted(3)]) as env:
        assert env.render()[..., 0].tolist() == [[2], [3]]
    with face(CHATTY) as env, pytest.warns(UserWarning, match="rgb_array"):
        assert env.get_images() == [None] * 3


def test_ppo_under_the_usual_wrappers_reaches_the_weights_of_dummy_vec_env(vec_env):
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import EvalCallback

    def train(make):
        env, judged = (
            vec_env.VecNormalize(vec_env.VecFrameStack(vec_env.VecMonitor(make(CARTPOLES)), 2))
            for _ in range(2)
        )
        judged.seed(1)
        judge = EvalCallback(judged, eval_freq=32, n_eval_episodes=4, verbose=0)
        model = PPO("MlpPolicy", env, n_steps=32, batch_size=48, n_epochs=2, seed=0, device="cpu")
        untrained = copy.deepcopy(model.policy.state_dict())
        weights = model.learn(192, callback=judge).policy.state_dict()
        assert not all(weights[name].equal(untrained[name]) for name in weights)
        env.close()
        judged.close()
        return weights, judge.last_mean_reward, [each["r"] for each in model.ep_info_buffer]

    weights, *returns = train(vec_env.DummyVecEnv)
    for num_workers in (0, 1):
        ours, *our_returns = train(functools.partial(face, num_workers=num_workers))
        torch.testing.assert_close(ours, weights, rtol=0, atol=0)
        assert our_returns == returns


def test_without_the_library_the_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "vecspec.reference.sb3_vec_env", raising=False)
    monkeypatch.setitem(sys.modules, "stable_baselines3.common.vec_env", None)
    with pytest.raises(ModuleNotFoundError, match=r"vecspec\[sb3\]"):
        face(CHATTY)
