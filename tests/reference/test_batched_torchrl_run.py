"""What a whole TorchRL run does with SerialEnv, done with as_torchrl()."""

from functools import partial

import gymnasium as gym
import pytest
import torch
from gymnasium import spaces
from tensordict.nn import TensorDictModule

from support.batched_gym_rows import Clock, Echo, Errand, clocks
from support.batched_rows import assert_same, squads
from vecspec.reference import BatchedEnv

envs = pytest.importorskip("torchrl.envs")
mocks = pytest.importorskip("torchrl.testing.mocking_classes")
collectors = pytest.importorskip("torchrl.collectors")
pytestmark = pytest.mark.filterwarnings("ignore:The env passed to Collector")

pendulum = partial(gym.make, "Pendulum-v1", max_episode_steps=3)
GO_ON = {"break_when_any_done": False}


def wrapped(**keywords):
    return envs.GymWrapper(pendulum(**keywords))


def ours(env_fns, **keywords):
    return BatchedEnv(env_fns, **{"num_workers": 0, **keywords}).as_torchrl()


def serial(env_fns):
    return envs.SerialEnv(len(env_fns), env_fns)


def seeded_run(env, **keywords):
    torch.manual_seed(1)
    following = env.set_seed(7, **keywords)
    return following, env.rollout(5, **GO_ON)


def ones(td):
    return td.set("action", torch.ones(*td.batch_size, 1, dtype=torch.int8))


@pytest.mark.parametrize("static_seed", [False, True])
@pytest.mark.parametrize("row", [pendulum, wrapped])
def test_the_same_seeds_give_the_run_of_a_serial_env(row, static_seed):
    seen, expected = (
        seeded_run(env, static_seed=static_seed) for env in (ours([row] * 3), serial([wrapped] * 3))
    )
    assert seen[0] == expected[0]
    assert_same(seen[1], expected[1])


def test_the_chain_of_seeds_runs_through_rows_that_are_batches():
    rows = [partial(serial, [wrapped] * 2)] * 2
    (next_seed, steps), expected = seeded_run(ours(rows)), seeded_run(serial(rows))
    assert next_seed == expected[0]
    assert_same(steps, expected[1])


@pytest.mark.parametrize(
    "env_fns", [squads(9, 9), [partial(Echo, spaces.Box(0, float("inf"), (2,)))] * 2]
)
def test_torchs_seed_fixes_actions_that_the_rows_draw(env_fns):
    def actions(seed):
        torch.manual_seed(seed)
        return env.rollout(1)[env.action_key].tolist()

    env = ours(env_fns)
    assert actions(0) == actions(0) != actions(1)


def test_random_actions_obey_the_rows_masks():
    def masked():
        env = mocks.DiscreteActionVecMockEnv(categorical_action_encoding=True)
        env.action_spec.update_mask(torch.arange(7) == 4)
        return env

    env = ours([masked] * 2)
    assert all(env.rand_action()["action"].tolist() == [4, 4] for _ in range(5))


def collector(env, **keywords):
    policy = TensorDictModule(torch.nn.Linear(3, 1), ["observation"], ["action"])
    return collectors.Collector(env, policy, frames_per_batch=4, total_frames=8, **keywords)


def normalised():
    return envs.TransformedEnv(wrapped(), envs.VecNormV2(["observation"]))


def test_vec_norm_within_the_rows_gives_the_run_of_a_serial_env():
    assert_same(seeded_run(ours([normalised] * 2))[1], seeded_run(serial([normalised] * 2))[1])


def test_a_collectors_checkpoint_holds_the_statistics_of_the_rows():
    def means(it):
        return [transform._loc["observation"].tolist() for transform in it.env.transform]

    first, second = (collector(ours([normalised] * 2)) for _ in range(2))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert means(second) == means(first)


def test_a_loaded_collector_acts_on_what_its_rows_now_show():
    rows = [partial(pendulum, max_episode_steps=99)] * 2
    first, second = collector(ours(rows)), collector(ours(rows))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    step = next(iter(second))[0, 0]
    assert torch.dist(step["observation"][:2], step["next", "observation"][:2]) < 0.1
    assert torch.dist(step["observation"][2], step["next", "observation"][2]) < 1.1


def test_the_state_dicts_of_torchrls_own_envs_load():
    theirs, env = serial([mocks.CountingEnv] * 2), ours([mocks.CountingEnv] * 2)
    theirs.rollout(2, ones)
    env.load_state_dict(theirs.state_dict())
    assert [int(count) for count in env.count] == [2, 2]
    env.load_state_dict(mocks.CountingEnv().state_dict())
    env.load_state_dict({})
    assert [int(count) for count in env.count] == [0, 0]
    with pytest.raises(ValueError, match="2 rows, but this env has 3"):
        ours([mocks.CountingEnv] * 3).load_state_dict(theirs.state_dict())


def test_it_starts_again_after_a_collector_has_closed_it():
    with BatchedEnv([pendulum] * 2, num_workers=1) as batched:
        env = batched.as_torchrl()
        assert len(list(collector(env))) == 2 and env.is_closed and batched.num_workers == 0
        assert env.rollout(5).batch_size == (2, 3) and batched.num_workers == 1
    with pytest.raises(gym.error.ClosedEnvironmentError):
        env.reset()


def test_keywords_reach_the_constructors_at_the_next_start():
    env = ours([pendulum] * 2)
    env.update_kwargs([{"g": 1.0}, {"g": 2.0}])
    env.reset()
    env.update_kwargs({"g": 3.0})
    assert env.g == [1, 2]
    env.close()
    env.start()
    assert env.g == [3, 3]
    assert collector(ours([pendulum] * 2), create_env_kwargs={"g": 4.0}).env.g == [4, 4]
    with pytest.raises(RuntimeError, match="1 for 2 rows"):
        env.update_kwargs([{}])


def test_each_row_may_get_reset_keywords_of_its_own():
    each = [{"seed": 5, "options": {"x_init": 0.1}}, {"seed": 6}]
    expected = serial([wrapped] * 2).reset(list_of_kwargs=each)
    for row in (pendulum, wrapped):
        assert_same(ours([row] * 2).reset(list_of_kwargs=each), expected)
    with pytest.raises(ValueError, match="2 items for 3 rows"):
        ours([pendulum] * 3).reset(list_of_kwargs=each)


def test_only_rows_that_allow_it_step_before_a_reset():
    env = ours([mocks.CountingEnv] * 2)
    assert env.step(ones(env.fake_tensordict().empty()))["next", "observation"].sum() == 2
    with pytest.raises(gym.error.ResetNeeded):
        ours([pendulum]).rand_step()


@pytest.mark.parametrize("env_fns", [clocks(9, 9, 9), [*clocks(9, 9), partial(Clock, 9, 5)]])
def test_an_index_is_a_live_view_of_its_rows(env_fns):
    env = ours(env_fns)
    env.reset()
    view = env[[2, 0]]
    view.set_seed(0)
    steps = view.rollout(2, return_contiguous=False)
    assert steps.batch_size == (2, 2) and view.steps == [2, 2] and env.steps == [2, 0, 2]
    assert env.episode == [2, 0, 2] and view[1].reset()[0]["observation"][0] == 3
    assert env.episode == [3, 0, 2] and len(view.has_loaded("sys")) == 2
    view.close()
    with pytest.raises(RuntimeError, match="closed indexed view"):
        view.reset()
    last = env[-1]
    env.close()
    with pytest.raises(RuntimeError, match="parent environment has been closed"):
        last.reset()


@pytest.mark.parametrize(
    ("item", "error"),
    [(2, IndexError), ([0, 0], IndexError), (slice(0), IndexError), (True, NotImplementedError)],
)
def test_an_index_selects_each_row_at_most_once(item, error):
    with pytest.raises(error):
        ours(clocks(9, 9))[item]


def test_vec_norm_counts_the_present_observation_of_rows_that_a_reset_spares():
    """SerialEnv shows a transform their episode's first observation again."""

    def mean(batch):
        rows = [partial(mocks.CountingEnv, steps) for steps in (1, 9)]
        norm = envs.VecNormV2(["observation"], decay=1.0)
        envs.TransformedEnv(batch(rows), norm).rollout(3, ones, **GO_ON)
        return norm._loc["observation"][1].item()

    assert mean(ours) == pytest.approx((0 + 1 + 2 + 2 + 3) / 5)
    assert mean(serial) == pytest.approx((0 + 1 + 2 + 0 + 3) / 5)


@pytest.mark.parametrize(
    "env_fns",
    [
        [partial(Errand, 2), partial(Errand, 3)],
        [partial(Errand, 2, items=True), partial(Errand, 3, items=True)],
        [partial(mocks.EnvWithDynamicSpec, 2), partial(mocks.EnvWithDynamicSpec, 3)],
        [mocks.EnvWithTensorClass] * 2,
        [mocks.Str2StrEnv] * 2,
    ],
)
def test_object_leaves_fit_their_specs_and_pass_through_transforms_and_a_collector(env_fns):
    env = envs.TransformedEnv(ours(env_fns), envs.StepCounter(3))
    envs.check_env_specs(env, break_when_any_done=True if env.ragged_keys else "both")
    (batch,) = collectors.Collector(env, env.rand_action, frames_per_batch=8, total_frames=8)
    assert batch.batch_size == (2, 4) and batch[1]["step_count"].max() <= 2


def test_text_is_blended_and_held_like_a_tensor():
    env = envs.TransformedEnv(ours([partial(Errand, 1), partial(Errand, 3)]), envs.StepCounter())
    steps = env.rollout(3, **GO_ON)
    assert steps["observation", "mission"] == [["0.0", "1.0", "2.0"], ["0.0", "0.1", "0.2"]]
    held = env.rand_action(env.reset()).set("_step", torch.tensor([False, True]))
    assert env.step(held)["next", "observation", "mission"] == ["3.0", "1.1"]
