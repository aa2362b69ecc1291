"""BatchedEnv on Gymnasium rows."""

import copy
import io
import re
import threading
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from tensordict import LazyStackedTensorDict, TensorDict

from support.batched_gym_rows import Clock, Echo, cartpoles, clocks
from support.batched_rows import assert_same, listed, storages
from vecspec.reference import BatchedEnv, step_mdp

in_process = partial(BatchedEnv, num_workers=0)


def acting(state, value=1):
    return state.copy().set("action", torch.full(state.batch_size, value))


def masked(state, *mask):
    return state.copy().set("_reset", torch.tensor(mask)[:, None])


def times(data):
    """The episode and the step of each row."""
    return data["observation"][..., :2].long().tolist()


def test_a_step_returns_the_documented_keys_and_leaves_its_input_alone():
    with in_process([*clocks(1), *clocks(1, truncates=True), *clocks(9)]) as env:
        state = acting(env.reset(), 3)
        before = state.clone()
        transition = env.step(state)
        assert_same(state, before)
        assert_same(transition.exclude("next"), before)
        assert_same(transition.apply(torch.zeros_like), env.fake_tensordict())
    outcome = transition["next"]
    assert outcome["reward"].dtype == torch.float32 and outcome["reward"].tolist() == [[1.5]] * 3
    assert listed(outcome["terminated"]) == [True, False, False]
    assert listed(outcome["truncated"]) == [False, True, False]
    assert listed(outcome["done"]) == [True, True, False]


@pytest.mark.parametrize("env_fns", [clocks(2, 3), [*clocks(2), *clocks(3, width=6)]])
def test_step_and_maybe_reset_equals_step_then_step_mdp_then_reset(env_fns):
    with in_process(env_fns, is_init=True) as one, in_process(env_fns, is_init=True) as other:
        fast, slow = one.reset(seed=0), other.reset(seed=0)
        for _ in range(7):
            transition, fast = one.step_and_maybe_reset(acting(fast))
            expected = other.step(acting(slow))
            slow = other.reset(step_mdp(expected).set("_reset", expected["next", "done"]))
            assert_same(transition, expected)
            assert_same(fast, slow)
            assert not storages(transition) & storages(fast)


def test_a_masked_reset_spares_the_other_rows_whatever_the_input_holds():
    with in_process(clocks(1, 1, 9)) as env:
        env.step(acting(env.reset()))
        state = env.reset(masked(TensorDict(batch_size=[3]), True, False, False), options={"a": 1})
        assert times(state) == [[1, 0], [0, 1], [0, 1]]
        assert listed(state["done"]) == [False, True, False]
        assert "_reset" not in state
        assert env.options == [{"a": 1}, None, None]
        assert_same(env.reset(masked(state, False, False, False)), state)


def test_a_recurrent_state_is_promoted_and_zeroed_while_other_keys_pass_through():
    def policy(state):
        state["next", "memory", "h"] = state.get(("memory", "h"), torch.zeros(2, 1)) + 1
        return acting(state)

    with in_process(clocks(2, 3)) as env:
        start = TensorDict(task=torch.tensor([7, 8]), batch_size=[2])
        steps = env.rollout(5, policy, break_when_any_done=False, tensordict=start)
        assert listed(steps["memory", "h"]) == [[0, 1, 0, 1, 0], [0, 1, 2, 0, 1]]
        assert listed(steps["next", "memory", "h"]) == [[1, 2, 1, 2, 1], [1, 2, 3, 1, 2]]
        assert steps["task"].tolist() == [[7] * 5, [8] * 5]
        state = env.reset(masked(step_mdp(steps[:, -1]), True, False))
        assert listed(state["memory", "h"]) == [0, 2] and state["task"].tolist() == [7, 8]


def test_results_belong_to_the_caller():
    with in_process(clocks(2, 9)) as env:
        action = torch.ones(2, dtype=torch.int64)
        first, state = env.step_and_maybe_reset(env.reset(seed=0).set("action", action))
        kept = first.clone()
        action.fill_(2)
        state.apply_(torch.ones_like)
        second, _ = env.step_and_maybe_reset(state.set("action", action))
    assert_same(first, kept)
    assert times(second["next"]) == [[0, 2], [0, 2]]


def test_nested_spaces_keep_every_dtype_and_value():
    boxes = {
        np.dtype(kind).name: spaces.Box(0, 1, (2,), kind)
        for kind in (bool, np.uint8, np.uint64, np.int16, np.float16, np.float64)
    }
    pair = spaces.Tuple([spaces.Discrete(3, start=-9), spaces.MultiDiscrete([[2, 3]])])
    odd = {"empty": spaces.Box(0, 1, (0, 2)), "scalar": spaces.Box(0, 1, ())}
    space = spaces.Dict({**boxes, **odd, "pair": pair, "bits": spaces.MultiBinary(3)})
    with in_process([partial(Echo, space)] * 2) as env:
        steps = env.rollout(3, break_when_any_done=False)
    assert_same(steps["next", "observation"], steps["action"])
    assert steps["action", "uint64"].dtype == torch.uint64
    assert steps["action", "pair", "1"].shape == (2, 3, 1, 2)


def test_unlike_rows_come_back_lazy_and_each_gets_an_action_of_its_own_space():
    unlike = [spaces.Discrete(2), spaces.Dict(a=spaces.Box(5, 6, (3,))), spaces.Box(0, 1, (2,))]
    with in_process([partial(Echo, space) for space in unlike]) as env:
        steps = env.rollout(4, break_when_any_done=False)
    assert isinstance(steps, LazyStackedTensorDict) and steps.names == [None, "time"]
    assert torch.equal(steps[1]["next", "observation", "a"], steps[1]["action", "a"])
    assert [steps[row]["observation"].shape for row in (0, 2)] == [(4,), (4, 2)]


def test_rows_that_differ_only_in_bounds_stay_dense():
    with in_process([partial(Echo, spaces.Discrete(1, start=n)) for n in (3, 8)]) as env:
        action = env.rand_action()
    assert type(action) is TensorDict and action["action"].tolist() == [3, 8]


def test_infos_come_with_their_presence_and_do_not_outlive_their_step():
    keys = {"t": 0, "start": False, ("deep", "pair"): np.zeros(2, np.float32)}
    with in_process(clocks(1, 9), info_keys=keys) as env:
        transition, state = env.step_and_maybe_reset(acting(env.reset()))
    final, fresh = transition["next", "info"], state["info"]
    assert final["t"].tolist() == [[1], [1]] and not final["_start"].any()
    assert final["deep", "pair"].tolist() == [[1, -1]] * 2
    assert listed(fresh["_t"]) == [False, True] and listed(fresh["start"]) == [True, False]


def test_is_init_marks_the_first_state_of_each_episode():
    with in_process(clocks(2, 3), is_init=True) as env:
        steps = env.rollout(5, break_when_any_done=False)
    assert listed(steps["is_init"].int()) == [[1, 0, 1, 0, 1], [1, 0, 0, 1, 0]]
    assert not steps["next", "is_init"].any()


def test_both_ways_of_seeding_give_one_trace_and_leave_global_generators_alone():
    before = torch.get_rng_state()
    with in_process(cartpoles(3, 4)) as env:
        assert env.set_seed(0) == 2
        first = env.rollout(9, break_when_any_done=False)
        start = env.reset(seed=0)
        again = env.rollout(9, break_when_any_done=False, auto_reset=False, tensordict=start)
        swapped = env.reset(seed=[1, 0])
        assert not torch.equal(env.reset()["observation"], swapped["observation"])
    assert_same(first, again)
    assert torch.equal(swapped["observation"].flip(0), start["observation"])
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    "name",
    [
        "CartPole-v1",
        *(
            pytest.param(name, marks=pytest.mark.ecosystem)
            for name in ("HalfCheetah-v5", "ale_py:ALE/Breakout-v5")
        ),
    ],
)
def test_a_saved_state_continues_in_a_new_env(name):
    pytest.importorskip({"C": "gymnasium", "H": "mujoco", "a": "ale_py"}[name[0]])
    exact = {"repeat_action_probability": 0} if "ALE" in name else {}
    env_fns = [partial(gym.make, name, max_episode_steps=limit, **exact) for limit in (5, 8)]
    go_on = {"break_when_any_done": False, "auto_reset": False}
    with in_process(env_fns, is_init=True) as env, in_process(env_fns, is_init=True) as new:
        env.set_seed(0)
        state = step_mdp(env.rollout(7, break_when_any_done=False)[:, -1])
        torch.save(env.state_dict(), file := io.BytesIO())
        expected = env.rollout(12, tensordict=state, **go_on)
        new.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
        assert_same(new.reset(masked(state, False, False)), state)
        assert_same(new.rollout(12, tensordict=state, **go_on), expected)


def test_a_state_dict_that_does_not_fit_is_refused():
    with in_process(clocks(2, 3)) as env, in_process(clocks(2, 3, width=5)) as wider:
        saved = env.state_dict()
        for bad, message in [
            ({**saved, "format": 2}, "format 2.*format 1"),
            ({**saved, "rows": saved["rows"][:1]}, "1 rows.*has 2"),
            (wider.state_dict(), r"\[2, 5\].*\[2, 4\]"),
            ({}, 'no "format"'),
        ]:
            with pytest.raises(ValueError, match=message):
                env.load_state_dict(bad)
        env.load_state_dict(saved)
        with pytest.raises(ResetNeeded):
            env.step(env.rand_action())


def test_attributes_and_methods_reach_the_rows_in_order():
    with in_process(clocks(2, 3)) as env:
        env.set_attr("length", [5, 6])
        assert env.length == [5, 6] and env.get_attr("length") == (5, 6)
        assert env.has_loaded("sys") == [True, True] == list(env.call("has_loaded", "sys"))
        assert not hasattr(env, "no_such_thing")
        assert re.search(r"action +'action' +int64 \[2\]", env.describe())
        with pytest.raises(AttributeError):
            env.batch_locked = False


@pytest.mark.parametrize(
    ("call", "entries", "size", "error", "message"),
    [
        ("step", {}, 2, KeyError, r"'action' is missing.*\[2\]"),
        ("step", {"action": torch.ones(2, 1).long()}, 2, ValueError, r"'action'.*\[2\].*\[2, 1\]"),
        ("step", {"action": torch.ones(2) / 2}, 2, ValueError, "'action'.*int64.*float32"),
        ("step", {"action": "left"}, 2, ValueError, "'action' must be a tensor"),
        ("step", {"action": torch.ones(3).long()}, 3, ValueError, r"\[2\].*\[3\].*'action'"),
        ("reset", {"_reset": torch.ones(2, 2).bool()}, 2, ValueError, r"_reset.*2, 1.*\[2, 2\]"),
        ("reset", {"_reset": torch.ones(2)}, 2, TypeError, "_reset.*bool.*float32"),
        ("reset", {("a", "_reset"): torch.ones(2).bool()}, 2, KeyError, "no done group"),
        ("reset", {}, 3, ValueError, r"\[2\].*\[3\]"),
    ],
)
def test_bad_input_is_named_and_advances_no_row(call, entries, size, error, message):
    with in_process(clocks(5, 5)) as env:
        state = env.reset()
        with pytest.raises(error, match=message):
            getattr(env, call)(TensorDict(entries, [size]))
        assert times(env.step(acting(state))["next"]) == [[0, 1], [0, 1]]


def test_an_action_of_another_dtype_is_taken_if_its_values_fit():
    with in_process(clocks(5, 5)) as env:
        outcome = env.step(env.reset().set("action", torch.tensor([2.0, 3.0])))["next"]
    assert outcome["observation"][:, 2].tolist() == [2, 3]


def test_step_before_reset_and_use_after_close_are_errors():
    env = in_process(clocks(2))
    action = env.rand_action()
    with pytest.raises(ResetNeeded):
        env.step(action)
    env.close()
    env.close()
    for use in (env.reset, partial(env.step, action), env.rand_action, env.state_dict):
        with pytest.raises(ClosedEnvironmentError):
            use()


@pytest.mark.parametrize(
    ("env_fns", "message"),
    [
        ([Clock, object], "row 1.*not a Gymnasium env"),
    ],
)
def test_rows_that_cannot_be_batched_are_refused_at_construction(env_fns, message):
    with pytest.raises(TypeError, match=message):
        in_process(env_fns)


def test_an_envs_own_state_dict_is_used_under_its_wrappers():
    class Locked(Clock):
        def __init__(self):
            super().__init__(99)
            self.lock = threading.Lock()

    class Saves(Locked):
        def state_dict(self):
            return {"t": self.t}

        def load_state_dict(self, state_dict):
            self.t = state_dict["t"]

    with in_process([Clock, Locked]) as env, pytest.raises(TypeError, match=r"row 1.*state_dict"):
        env.state_dict()
    with in_process([lambda: gym.wrappers.TimeLimit(Saves(), 3)]) as env:
        state, saved = step_mdp(env.rollout(1)[:, -1]), env.state_dict()
        env.rollout(3)
        env.load_state_dict(saved)
        rest = env.rollout(9, auto_reset=False, tensordict=state)
    assert rest["next", "observation"][0, :, 1].tolist() == [2, 3]


def test_a_copy_is_refused_with_the_way_out():
    with (
        BatchedEnv(cartpoles(2), num_workers=0) as env,
        pytest.raises(TypeError, match="state_dict"),
    ):
        copy.deepcopy(env)


def test_a_state_dict_from_before_any_reset_leaves_a_used_env_needing_one():
    with BatchedEnv(cartpoles(9), num_workers=0) as env:
        saved, state = env.state_dict(), env.rand_action(env.reset())
        env.load_state_dict(saved)
        with pytest.raises(ResetNeeded, match="needed a reset"):
            env.step(state)


def test_float64_is_taken_where_it_is_the_same_type_as_longdouble(monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)
    with BatchedEnv([partial(Echo, spaces.Box(0, 1, (2,), np.float64))] * 2) as env:
        assert env.reset()["observation"].dtype == torch.float64
