from functools import partial

import pytest
import torch
from gymnasium import spaces
from tensordict import TensorDict
from tensordict.nn import TensorDictModule

from support.batched_gym_rows import clocks
from support.batched_rows import assert_same, listed, rivals, squads
from vecspec.reference import (
    BatchedEnv,
    ModelEnv,
    ObservationMap,
    StepCounter,
    TransformedEnv,
    step_mdp,
)

in_process = partial(BatchedEnv, num_workers=0)


class Walk(torch.nn.Module):
    """Adds the action to the position, and ends at 3."""

    def __init__(self):
        super().__init__()
        self.stride = torch.nn.Parameter(torch.ones(()))

    def forward(self, position, action):
        position = position + self.stride * action[..., None]
        return position, position[..., 0], position >= 3


def start(size, generator):
    frames = torch.rand(*size, 4, 1, generator=generator)
    return TensorDict(observation=torch.zeros(*size, 1), burnin_obs=frames, batch_size=size)


def model_env(**keywords):
    results = ["observation", "reward", "terminated"]
    model = TensorDictModule(Walk(), ["observation", "action"], results)
    return ModelEnv(model, start, action_space=spaces.Discrete(2, start=1), **keywords)


def stride_one_and_two(state):
    return state.set("action", torch.tensor([1, 2]))


@pytest.mark.parametrize("size", [(), (5,), (2, 3)])
@pytest.mark.parametrize("transformed", [False, True])
def test_a_stateless_env_takes_any_batch_size_also_under_transforms(size, transformed):
    env = TransformedEnv(model_env(), StepCounter(2)) if transformed else model_env()
    steps = env.rollout(4, break_when_any_done=False, tensordict=TensorDict(batch_size=size))
    assert not env.batch_locked and steps.batch_size == (*size, 4)
    assert set(steps["action"].unique().tolist()) <= {1, 2}


def test_a_transformed_stateful_env_is_locked():
    with TransformedEnv(in_process(clocks(2, 3)), StepCounter()) as env:
        assert env.batch_locked and env.length == [2, 3]
        with pytest.raises(ValueError, match="batch-locked"):
            env.reset(TensorDict(batch_size=[5]))
        with pytest.raises(AttributeError):
            env.batch_locked = False


def test_only_ended_rows_get_a_new_start_and_new_burn_in_frames():
    steps = model_env(batch_size=2).rollout(4, stride_one_and_two, break_when_any_done=False)
    assert listed(steps["next", "observation"]) == [[1, 2, 3, 1], [2, 4, 2, 4]]
    renewed = (steps["burnin_obs"][:, 1:] != steps["burnin_obs"][:, :-1]).flatten(2).all(-1)
    assert torch.equal(renewed, steps["next", "done"][:, :-1, 0])
    assert "burnin_obs" not in steps["next"] and not steps["done"].any()


@pytest.mark.parametrize("differentiable", [False, True])
def test_gradients_flow_through_the_model_only_on_request(differentiable):
    steps = model_env(batch_size=2, differentiable=differentiable).rollout(2, stride_one_and_two)
    assert steps["next", "reward"].requires_grad == differentiable


@pytest.mark.parametrize(
    "make",
    [
        lambda: model_env(batch_size=2),
        lambda: TransformedEnv(in_process(clocks(9, 2)), StepCounter(3), ObservationMap(torch.neg)),
    ],
)
def test_a_saved_state_continues_and_the_fake_transition_matches(make):
    go_on = {"break_when_any_done": False, "auto_reset": False}
    with make() as env, make() as new:
        transition = env.step(env.rand_action(env.reset(seed=0)))
        assert_same(transition.apply(torch.zeros_like), env.fake_tensordict())
        new.load_state_dict(env.state_dict())
        state = step_mdp(transition)
        assert_same(*(it.rollout(7, tensordict=state, **go_on) for it in (env, new)))


@pytest.mark.parametrize(
    ("entries", "error", "message"),
    [
        ({"observation": torch.zeros(3, 1)}, KeyError, "'action' is missing"),
        ({"action": torch.ones(3).long()}, KeyError, "needs the state.*observation"),
        ({"observation": torch.zeros(3, 1), "action": torch.ones(3, 2)}, ValueError, r"\[3, 2\]"),
    ],
)
def test_a_model_env_names_bad_input(entries, error, message):
    with pytest.raises(error, match=message):
        model_env().step(TensorDict(entries, [3]))


@pytest.mark.parametrize("env_fns", [clocks(2, 9), [*clocks(2), *clocks(9, width=5)], squads(2, 9)])
def test_the_step_counter_truncates_each_row_on_its_own_count(env_fns):
    with TransformedEnv(in_process(env_fns), StepCounter(3)) as env:
        steps = env.rollout(6, break_when_any_done=False)
    assert listed(steps["next", "step_count"]) == [[1, 2] * 3, [1, 2, 3] * 2]
    assert listed(steps["next", "truncated"].int()) == [[0] * 6, [0, 0, 1] * 2]
    assert not steps["done"].any() and not steps["truncated"].any()


def test_the_step_counter_truncates_every_group_where_there_is_no_root_flag():
    with TransformedEnv(in_process([rivals((9, 9), (9,))]), StepCounter(2)) as env:
        steps = env.rollout(3, break_when_any_done=False)[0]
    assert listed(steps["red", "count"]) == [[0, 0], [1, 1], [0, 0]] and "done" not in steps


def test_the_step_counter_adds_a_truncated_flag_that_a_reset_clears():
    mocks = pytest.importorskip("torchrl.testing.mocking_classes")
    with TransformedEnv(in_process([partial(mocks.CountingEnv, 99)]), StepCounter(2)) as env:
        steps = env.rollout(4, break_when_any_done=False)
    assert listed(steps["next", "truncated"].int()) == [[0, 1, 0, 1]]
    assert not steps["truncated"].any()


def test_a_mapped_observation_is_mapped_once_also_on_rows_that_a_reset_spares():
    twice = ObservationMap(lambda seen: (seen[..., 1:2] * 2).long())
    with TransformedEnv(in_process(clocks(2, 3)), twice) as env:
        steps = env.rollout(4, break_when_any_done=False)
    assert steps["observation"].dtype == torch.int64
    assert listed(steps["observation"]) == [[0, 2, 0, 2], [0, 2, 4, 0]]


def test_a_stateless_env_gets_its_own_observation_back_from_under_two_maps():
    widen = ObservationMap(lambda seen: torch.cat([seen, -seen], -1))
    env = TransformedEnv(model_env(batch_size=2), widen, widen)
    steps = env.rollout(4, stride_one_and_two, break_when_any_done=False)
    assert steps["next", "observation"][..., 3].tolist() == [[1, 2, 3, 1], [2, 4, 2, 4]]
    assert steps["burnin_obs"].shape == (2, 4, 4, 4)
