import pytest
import torch
from tensordict import LazyStackedTensorDict, TensorDict

from support.batched_gym_rows import clocks
from support.batched_rows import assert_same, listed, squads
from vecspec.reference import BatchedEnv, step_mdp


@pytest.fixture
def env():
    with BatchedEnv(clocks(2, 3, truncates=True), num_workers=0) as env:
        env.set_seed(0)
        yield env


def test_a_rollout_stops_at_the_first_done(env):
    steps = env.rollout(9)
    assert steps.batch_size == (2, 2) and steps.names == [None, "time"]


def test_each_row_keeps_its_own_schedule_through_resets(env):
    steps = env.rollout(6, break_when_any_done=False)
    assert listed(steps["next", "truncated"].int()) == [[0, 1] * 3, [0, 0, 1] * 2]
    follows = (steps["observation"][:, 1:] == steps["next", "observation"][:, :-1]).all(-1)
    assert torch.equal(follows, ~steps["next", "done"][:, :-1, 0])


def test_a_continued_rollout_equals_a_longer_one(env):
    first = env.rollout(4, break_when_any_done=False)
    state = step_mdp(first[:, -1])
    before = state.clone()
    rest = env.rollout(3, break_when_any_done=False, auto_reset=False, tensordict=state)
    assert_same(state, before)
    with BatchedEnv(clocks(2, 3, truncates=True), num_workers=0) as other:
        other.set_seed(0)
        assert_same(torch.cat([first, rest], 1), other.rollout(7, break_when_any_done=False))


def test_a_continued_rollout_stays_dense_when_the_state_still_holds_a_nested_reward():
    with BatchedEnv(squads(9, 9), num_workers=0) as env:
        state = step_mdp(env.rollout(1)[:, -1])
        assert type(env.rollout(2, auto_reset=False, tensordict=state)) is TensorDict


@pytest.mark.parametrize("stops", [True, False])
def test_the_callback_sees_every_transition(env, stops):
    seen = []
    steps = env.rollout(4, break_when_any_done=stops, callback=lambda *both: seen.append(both))
    assert all(source is env for source, _ in seen)
    assert_same(torch.stack([step for _, step in seen], 1), steps)


def test_an_output_is_filled_in_place(env):
    out = env.fake_tensordict().unsqueeze(1).expand(2, 5).clone()
    observations = out["observation"]
    assert env.rollout(5, break_when_any_done=False, out=out) is out
    assert observations[0, :, 1].tolist() == [0, 1, 0, 1, 0] and out.names == [None, "time"]
    shorter = env.rollout(5, out=out)
    assert shorter.batch_size == (2, 2) and shorter.names == [None, "time"]
    assert shorter["observation"].data_ptr() == observations.data_ptr()
    assert observations[:, 0, 0].tolist() == [3, 2]


@pytest.mark.parametrize("stops", [True, False])
def test_a_policy_that_works_in_place_does_not_rewrite_the_step_before(env, stops):
    def policy(state):
        state["observation"].zero_()
        return TensorDict(action=torch.ones(2, dtype=torch.int64), batch_size=[2])

    steps = env.rollout(2, policy, break_when_any_done=stops)
    assert steps["next", "observation"][..., 1].tolist() == [[1, 2], [1, 2]]


def test_steps_whose_keys_differ_are_stacked_lazily(env):
    def policy(state):
        if state["observation"][0, 1] == 1:
            state["late"] = torch.ones(2)
        return env.rand_action(state)

    steps = env.rollout(2, policy)
    assert isinstance(steps, LazyStackedTensorDict) and steps.names == [None, "time"]
    assert ["late" in step for step in steps.unbind(1)] == [False, True]


@pytest.mark.parametrize("env_fns", [clocks(2, 3), squads(2, 3)])
def test_an_env_works_in_and_out_of_inference_mode(env_fns):
    with torch.inference_mode():
        env = BatchedEnv(env_fns, num_workers=0, is_init=True)
        inside = env.rollout(5, break_when_any_done=False)
    with env:
        outside = env.rollout(5, break_when_any_done=False)
    assert torch.equal(inside["next", "done"], outside["next", "done"])


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"max_steps": 0}, ValueError, "at least 1"),
        ({"auto_reset": False}, ValueError, "tensordict="),
        ({"out": TensorDict(batch_size=[3, 4])}, ValueError, r"\[2, 4\].*\[3, 4\]"),
        ({"policy": lambda state: state}, KeyError, "'action' is missing"),
        ({"policy": lambda state: torch.ones(2)}, TypeError, "returned a Tensor"),
    ],
)
def test_bad_arguments_advance_no_row(env, keywords, error, message):
    with pytest.raises(error, match=message):
        env.rollout(**{"max_steps": 4, **keywords})
    assert env.steps == [0, 0]
