"""BatchedEnv beside, around and under TorchRL."""

import gc
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from tensordict.nn import TensorDictModule, TensorDictSequential

from support.batched_gym_rows import Echo, cartpoles
from support.batched_rows import assert_same, squads
from support.tensordict_checks import breaches, evidence
from vecspec.reference import BatchedEnv, Collector

envs = pytest.importorskip("torchrl.envs")
mocks = pytest.importorskip("torchrl.testing.mocking_classes")
in_process = partial(BatchedEnv, num_workers=0)


def seeded(env_fn, seed):
    """A row that starts from the same states under any batched env, however that one seeds."""
    env = env_fn()
    reset, seeds = env.reset, iter(range(seed, seed + 999))
    env.reset = lambda **_: reset(seed=next(seeds))
    return env


def wrapped(env_fn):
    env = envs.GymWrapper(env_fn(), categorical_action_encoding=True)
    seeded(lambda: env._env, 0)
    return env


def counted():
    steps = [envs.StepCounter(3), envs.RewardSum(), envs.InitTracker()]
    return envs.TransformedEnv(mocks.CountingEnv(9), envs.Compose(*steps))


NATIVE = {
    "agents": [partial(mocks.NestedCountingEnv, steps) for steps in (2, 4)],
    "agents and root": [partial(mocks.NestedCountingEnv, n, has_root_done=True) for n in (2, 4)],
    "several groups": [partial(mocks.MultiKeyCountingEnv, steps) for steps in (2, 4)],
    "batched": [partial(mocks.CountingBatchedEnv, torch.tensor([2, 3]), batch_size=[2])] * 2,
    "transformed": [counted] * 2,
}
PAIRS = {
    "cartpole": (
        [partial(seeded, env_fn, 0) for env_fn in cartpoles(2, 3, 50)],
        [partial(wrapped, env_fn) for env_fn in cartpoles(2, 3, 50)],
    ),
    **{name: (env_fns, env_fns) for name, env_fns in NATIVE.items()},
}


@pytest.mark.parametrize("stops", [True, False])
@pytest.mark.parametrize("name", PAIRS)
def test_a_rollout_equals_serial_envs_leaf_for_leaf(name, stops):
    ours, theirs = PAIRS[name]
    torch.manual_seed(0)
    serial = envs.SerialEnv(len(theirs), theirs)
    expected = serial.rollout(12, break_when_any_done=stops)
    actions = iter(expected.select(*serial.action_keys).unbind(-1))
    serial.close()
    with in_process(ours) as env:
        steps = env.rollout(12, lambda _: next(actions), break_when_any_done=stops)
    assert_same(steps, expected)
    assert steps.names == expected.names
    assert all(steps[key].shape == expected[key].shape for key in expected.keys(True))


def test_an_observation_outside_the_done_groups_is_fresh_after_a_reset():
    with in_process([partial(mocks.NestedCountingEnv, 1, nest_obs_action=False)]) as env:
        ones = env.rand_action().apply(torch.ones_like)
        steps = env.rollout(4, lambda _: ones, break_when_any_done=False)
    assert steps["observation"].flatten().tolist() == [0, 1, 0, 1]


def test_a_stateless_row_steps_from_the_state_that_it_is_given():
    with in_process([envs.PendulumEnv] * 2) as env:
        state = env.reset().update({"th": torch.zeros(2), "thdot": torch.zeros(2)})
        outcome = env.step(state.set("action", torch.zeros(2, 1)))["next"]
    assert outcome["th"].tolist() == [0, 0]


def test_a_row_with_a_primer_sees_what_the_policy_wrote_for_it():
    from torchrl.data import Unbounded

    def primed():
        return envs.TransformedEnv(mocks.CountingEnv(2), envs.TensorDictPrimer(h=Unbounded(1)))

    def policy(state):
        return state.update({"action": torch.ones(1, 1).long(), ("next", "h"): state["h"] + 1})

    with in_process([primed]) as env:
        steps = env.rollout(5, policy, break_when_any_done=False)
    assert steps["h"].flatten().tolist() == [0, 1, 2, 0, 1]


def test_a_module_policy_and_gae_take_the_data_unchanged():
    from torchrl.objectives.value import GAE

    policy = TensorDictModule(lambda seen: (seen[..., 2] > 0).long(), ["observation"], ["action"])
    value = TensorDictModule(lambda seen: seen[..., :1] * 0 + 10, ["observation"], ["state_value"])
    with in_process(cartpoles(2, 3)) as env:
        steps = env.rollout(3, policy, break_when_any_done=False)
    GAE(gamma=0.5, lmbda=1.0, value_network=value)(steps)
    assert steps["advantage"][..., 0].tolist() == [[-6, -4, -4], [-7, -6, -4]]


EVERY_SPACE = spaces.Dict(
    box=spaces.Box(-1, 2, (2,)),
    half_open=spaces.Box(0, np.inf, (2,), np.float64),
    pixels=spaces.Box(0, 255, (2, 2), np.uint8),
    pair=spaces.Tuple([spaces.Discrete(3), spaces.Discrete(3, start=-1)]),
    many=spaces.MultiDiscrete([2, 5]),
    bits=spaces.MultiBinary(3),
)


@pytest.mark.parametrize(
    "env_fns",
    [cartpoles(2, 50), [partial(Echo, EVERY_SPACE)] * 2, squads(2, 3), NATIVE["several groups"]],
)
def test_as_torchrl_passes_check_env_specs(env_fns):
    with in_process(env_fns, is_init=True) as env:
        envs.check_env_specs(env.as_torchrl(), break_when_any_done="both")


def test_as_torchrl_has_the_rows_bounds_and_attributes():
    with in_process([partial(gym.make, "Pendulum-v1")] * 2, info_keys=["absent"]) as env:
        wrapper = env.as_torchrl()
        assert wrapper.action_spec.space.high.tolist() == [[2], [2]] and wrapper.g == [10, 10]
        assert wrapper.observation_spec["info", "absent"].shape == (2, 1)
        del wrapper
        gc.collect()
        assert env.rollout(1).batch_size == (2, 1)


def test_as_torchrl_runs_under_transforms_an_lstm_and_a_collector():
    from torchrl import collectors
    from torchrl.modules import LSTMModule

    lstm = LSTMModule(input_size=4, hidden_size=3, in_key="observation", out_key="features")
    head = TensorDictModule(lambda it: (it[..., 0] > 0).long(), ["features"], ["action"])
    transforms = envs.Compose(envs.InitTracker(), envs.StepCounter(), lstm.make_tensordict_primer())
    batched = in_process(cartpoles(2, 3))
    env = envs.TransformedEnv(batched.as_torchrl(), transforms)
    collector = collectors.Collector(
        env, TensorDictSequential(lstm, head), frames_per_batch=12, total_frames=12
    )
    collector.set_seed(0)
    (batch,) = collector
    collector.shutdown()
    assert batch["step_count"][..., 0].tolist() == [[0, 1] * 3, [0, 1, 2] * 2]
    assert torch.equal(
        (batch["recurrent_state_h"] == 0).flatten(2).all(-1), batch["is_init"][..., 0]
    )
    with pytest.raises(gym.error.ClosedEnvironmentError):
        batched.reset()


@pytest.mark.parametrize("name", ["cartpole", "transformed"])
def test_as_torchrl_holds_ended_rows_until_all_are_done(name):
    ours, theirs = PAIRS[name]
    serial = envs.SerialEnv(len(theirs), theirs)
    actions = serial.full_action_spec.zero()
    actions["action"][0] = 1

    def roll(env):
        policy = lambda tensordict: tensordict.update(actions.clone())  # noqa: E731
        return env.rollout(12, policy, break_when_any_done=False, break_when_all_done=True)

    expected = roll(serial)
    serial.close()
    with in_process(ours) as env:
        assert_same(roll(env.as_torchrl()), expected)


@pytest.mark.parametrize("rows", [cartpoles(9, 9), [counted] * 2])
def test_a_step_mask_advances_only_its_rows(rows):
    with in_process(rows) as env, in_process(rows) as twin:
        wrapper, ones = env.as_torchrl(), env.rand_action().apply(torch.ones_like)
        first = wrapper.reset(seed=0).update(ones)
        held = wrapper.step(first.clone().set("_step", torch.tensor([False, True])))["next"]
        assert torch.equal(held["observation"][0], first["observation"][0])
        once = twin.step(twin.reset(seed=0).update(ones))["next", "observation"]
        after = wrapper.step(first)["next", "observation"]
    assert torch.equal(after[0], once[0]) and torch.equal(held["observation"][1], once[1])


def test_a_step_mask_cannot_split_a_row():
    with in_process(NATIVE["batched"]) as env:
        wrapper = env.as_torchrl()
        given = wrapper.rand_action(wrapper.reset()).set("_step", torch.eye(2, dtype=torch.bool))
        with pytest.raises(NotImplementedError, match="steps as a whole"):
            wrapper.step(given)


def test_a_transform_may_change_the_actions_of_as_torchrl():
    with in_process([partial(gym.make, "Pendulum-v1")] * 2) as env:
        discrete = envs.TransformedEnv(env.as_torchrl(), envs.ActionDiscretizer(num_intervals=3))
        assert set(discrete.rollout(5)["action"].flatten().tolist()) <= {0, 1, 2}


def test_a_reset_gives_a_stateless_row_its_parameters_and_on_request_its_state():
    with in_process([envs.PendulumEnv] * 2) as env:
        wrapper = env.as_torchrl()
        state = wrapper.reset(envs.PendulumEnv.gen_params(g=3.0, batch_size=[2]).clone())
        assert state["params", "g"].tolist() == [3, 3]
        state["th"] = torch.tensor([0.25, 0.5])
        assert wrapper.reset(state.clone(), set_state=True)["th"].tolist() == [0.25, 0.5]
        assert wrapper.reset(state.clone())["th"].tolist() != [0.25, 0.5]


def test_gymnasium_rows_refuse_reset_keywords():
    with in_process(cartpoles(2)) as env, pytest.raises(TypeError, match=r"start.*options="):
        env.as_torchrl().reset(start=4)


@pytest.mark.parametrize("face", [lambda env: env, BatchedEnv.as_torchrl])
def test_batches_as_rows_get_distinct_streams(face):
    with in_process([lambda: face(in_process(cartpoles(9, 9)))] * 2) as env:
        starts = env.as_torchrl().reset(seed=0)["observation"].flatten(0, 1)
        assert len(starts.unique(dim=0)) == env.set_seed(0) == 4


def test_a_state_dict_restores_the_env_below_a_rows_transforms():
    with in_process([counted] * 2) as env:
        ones = env.rand_action().apply(torch.ones_like)
        _, state = env.step_and_maybe_reset(env.reset().update(ones))
        saved = env.state_dict()
        env.reset()
        env.load_state_dict(saved)
        assert env.step(state.update(ones))["next", "observation"].tolist() == [[2], [2]]


def test_a_loaded_collector_resets_rows_that_may_not_have_saved_their_episode():
    def make():
        rows = [partial(wrapped, env_fn) for env_fn in cartpoles(50)]
        return Collector(in_process(rows, is_init=True), frames_per_batch=3)

    with make() as first, make() as second:
        next(first)
        second.load_state_dict(first.state_dict())
        batch = next(second)
    assert batch["is_init"][0, 0] and batch["collector", "traj_ids"].tolist() == [[1, 1, 1]]


def test_a_collector_on_torchrl_notices_a_policy_that_stops_acting():
    actions = [{"action": torch.zeros(2, dtype=torch.long)}, {}]
    with in_process(cartpoles(9, 9)) as env, pytest.raises(KeyError, match="set no action"):
        next(Collector(env.as_torchrl(), lambda it: it.update(actions.pop(0)), frames_per_batch=4))


def as_torchrl(td_env_fns):
    return in_process(td_env_fns).as_torchrl()


@pytest.mark.parametrize(
    "clause",
    [
        "reset/nested-reset-renews-outer-entries",
        "nested-keys/recurrent-state-survives-the-step",
        "nested-keys/reset-zeroes-recurrent-state",
        "heterogeneous/unlike-rows-are-kept-exactly",
    ],
)
def test_as_torchrl_keeps_what_torchrls_own_loop_leaves_stale(clause):
    found = evidence(f"{__file__}:as_torchrl", clause)
    assert (found.verdict, breaches(found)) == ("pass", {})


def test_torchrl_probes_of_every_dtype_make_a_batch():
    found = evidence("gallery.tensordict.batch:Batch", "nested-keys/accepts-every-dtype")
    assert (found.verdict, breaches(found)) == ("pass", {})
