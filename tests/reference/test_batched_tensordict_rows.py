"""BatchedEnv on TensorDict rows: nested groups, masks, and rows that differ."""

from functools import partial

import pytest
import torch
from tensordict import LazyStackedTensorDict

from support.batched_gym_rows import Clock
from support.batched_rows import Teams, assert_same, listed, rivals, squads
from vecspec.reference import BatchedEnv, RowError, step_mdp

in_process = partial(BatchedEnv, num_workers=0)
through_resets = partial(BatchedEnv.rollout, break_when_any_done=False)


def stepped(env):
    return step_mdp(env.step(env.rand_action(env.reset())), action_keys=env.action_keys)


@pytest.mark.parametrize("flag", ["terminated", "truncated", "done"])
def test_a_root_flag_decides_alone_whichever_flag_the_row_sets(flag):
    with in_process(squads(2, 99, flag=flag)) as env:
        steps = through_resets(env, 5)
        assert env.rollout(9).batch_size == (2, 2)
    outcome = steps["next"]
    assert listed(outcome["clock"]) == [[1, 2, 1, 2, 1], [1, 2, 3, 4, 5]]
    assert listed(outcome["done"][0].int()) == [0, 1, 0, 1, 0]
    assert torch.equal(
        outcome["truncated" if flag == "truncated" else "terminated"], outcome["done"]
    )
    assert not (outcome["terminated"] & outcome["truncated"]).any()
    assert not steps["red", "done"][0, ::2].any() and steps["red", "done"][1, 1:, 0].all()
    assert steps["red"].batch_size == outcome["red"].batch_size == (2, 5, 2)


def test_without_a_root_flag_any_nested_one_resets_the_row_by_its_masks():
    with in_process([rivals()]) as env:
        steps = through_resets(env, 5)[0]
        (masks,) = env.masks
    assert listed(steps["red", "count"]) == [[0, 0], [1, 1], [0, 2], [1, 3], [0, 4]]
    assert listed(steps["blue", "count"]) == [[0], [1], [2], [0], [1]]
    assert listed(steps["clock"]) == [0, 1, 0, 0, 0]
    assert {key: listed(mask) for key, mask in masks.items()} == {
        ("red", "_reset"): [True, False],
        ("blue", "_reset"): [False],
    }


def test_a_root_mask_overrides_those_below_it():
    with in_process([rivals()] * 2) as env:
        state = stepped(env).set("_reset", torch.tensor([True, False]))
        state["red", "_reset"] = torch.tensor([[False, False], [True, True]])
        state = env.reset(state)
    assert listed(state["red", "count"]) == [[0, 0], [1, 1]]
    assert not any(key[-1] == "_reset" for key in state.keys(True, True)) and "_reset" not in state


def test_a_nested_mask_alone_restarts_only_its_agents():
    with in_process(squads(9, 9)) as env:
        mask = torch.tensor([[False, True], [False, False]])
        state = env.reset(stepped(env).set(("red", "_reset"), mask))
    assert listed(state["red", "count"]) == [[1, 0], [1, 1]]
    assert listed(state["red", "done"]) == [[True, False], [True, False]]


def test_masks_for_only_some_sibling_groups_are_refused():
    with in_process([rivals()] * 2) as env:
        state = stepped(env).set(("red", "_reset"), torch.ones(2, 2, 1, dtype=torch.bool))
        with pytest.raises(KeyError, match=r"red.*none for \('blue', '_reset'\)"):
            env.reset(state)
        assert [int(clock) for clock in env.clock] == [1, 1]


def test_an_agents_recurrent_state_is_zeroed_with_that_agent():
    def policy(state):
        state["next", "red", "h"] = state.get(("red", "h"), torch.zeros(1, 2, 1)) + 1
        return env.rand_action(state)

    with in_process([rivals()]) as env:
        steps = through_resets(env, 5, policy)
    assert torch.equal(steps["red", "h"].long(), steps["red", "count"])
    assert steps["next", "red"].batch_size == (1, 5, 2)


@pytest.mark.parametrize("size", [(), (32,), (32, 1), (32, 0)])
def test_rows_may_be_batched_themselves(size):
    with in_process(squads(2, 3, batch_size=size), is_init=True) as env:
        steps = through_resets(env, 4)
    assert steps.batch_size == (2, *size, 4) and steps["red"].batch_size == (2, *size, 4, 2)
    assert (steps["clock"][0, ..., 0] == torch.tensor([0, 1, 0, 1])).all()
    assert torch.equal(steps["is_init"], steps["clock"] == 0)


def test_the_elements_of_a_batched_row_restart_apart():
    with in_process(squads([2, 3], batch_size=(2,))) as env:
        assert listed(through_resets(env, 4)["clock"]) == [[[0, 1, 0, 1], [0, 1, 2, 0]]]


def test_unlike_rows_keep_exactly_what_each_gives_alone():
    env_fns = [rivals(), rivals(red=(3, 4, 5))]

    def policy(state):
        for row in state.unbind(0):
            for team in ("red", "blue"):
                row[team, "action"] = row[team, "count"][..., 0]
        return state

    with in_process(env_fns) as env:
        steps = through_resets(env, 7, policy)
    assert isinstance(steps, LazyStackedTensorDict)
    for row, env_fn in enumerate(env_fns):
        with in_process([env_fn]) as alone:
            actions = iter(steps[row].select(*alone.action_keys).unsqueeze(0).unbind(1))
            assert_same(steps[row], through_resets(alone, 7, lambda _, it=actions: next(it))[0])


def test_seeds_and_options_reach_the_chosen_rows():
    with in_process(squads(2, 3)) as env:
        state = env.reset(seed=0)
        env.reset(state.set("_reset", torch.tensor([False, True])), seed=10, options={"a": 1})
        assert (env.seed, env.options) == ([0, 11], [None, {"a": 1}])


def test_random_actions_follow_the_seed_and_not_the_global_generator():
    with in_process(squads(2, 3)) as env:
        before = torch.get_rng_state()
        env.set_seed(4)
        first = through_resets(env, 6)
        env.set_seed(4)
        assert_same(through_resets(env, 6), first)
        assert torch.equal(torch.get_rng_state(), before)
    assert not torch.equal(*first["red", "action"])


def test_a_saved_state_is_a_copy_and_continues_in_a_new_env():
    with in_process(squads(3, 4)) as env, in_process(squads(3, 4)) as new:
        state, saved = stepped(env), env.state_dict()
        expected = through_resets(env, 6, auto_reset=False, tensordict=state)
        for _ in range(2):
            new.load_state_dict(saved)
            assert_same(through_resets(new, 6, auto_reset=False, tensordict=state), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it.set("clock", torch.zeros(()).long()), r"'clock'.*\[1\], but got \[\]"),
        (lambda it: it.set("clock", torch.zeros(1)), "'clock' has dtype float32.*int64"),
        (lambda it: it.pop(("red", "count")), r"\('red', 'count'\) is expected"),
    ],
)
def test_a_wrong_result_names_the_row_and_the_leaf(change, message):
    with in_process(squads(2, 3)) as env:
        env.set_attr("change", [None, change])
        with pytest.raises(RowError, match=f"row 1.*{message}"):
            stepped(env)


def test_an_undeclared_result_is_not_dropped_in_silence():
    with in_process(squads(2)) as env:
        env.set_attr("change", lambda it: it.set("surprise", torch.ones(1)))
        with pytest.warns(UserWarning, match="'surprise'"):
            assert "surprise" not in stepped(env)


def test_a_misshapen_action_of_one_unlike_row_is_named():
    with in_process([rivals(), rivals(red=(3, 4, 5))]) as env:
        state = env.rand_action(env.reset())
        state[1]["red", "action"] = torch.zeros(3, 2, dtype=torch.int64)
        with pytest.raises(ValueError, match=r"'action'\) of row 1.*\[3\].*\[3, 2\]"):
            env.step(state)
        assert env.steps == [0, 0]


@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        (partial(Teams, {"red": [1, 99]}), ValueError, r"conflict at \['done'\].*expected.*row 1"),
        (*squads(2, batch_size=(3,)), ValueError, r"Row 1 has batch size \[3\]"),
        (Clock, TypeError, "row 1 is a Gymnasium env"),
    ],
)
def test_rows_that_conflict_are_refused_at_construction(other, error, message):
    with pytest.raises(error, match=message):
        in_process([*squads(2), other])


@pytest.mark.filterwarnings("ignore:.*'secret'")
def test_a_row_gets_back_what_only_it_knows_of_also_after_a_restore():
    class Secretive(Teams):
        def reset(self, tensordict=None):
            return super().reset(tensordict).set("secret", torch.tensor([7]))

        def step(self, tensordict):
            return super().step(tensordict).set(("next", "clock"), tensordict["secret"])

    env_fns = [partial(Secretive, {"red": [1, 9]})]
    with in_process(env_fns) as env, in_process(env_fns) as new:
        through_resets(env, 3)
        new.load_state_dict(env.state_dict())
        assert new.step(new.rand_action())["next", "clock"].item() == 7
