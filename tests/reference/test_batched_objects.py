"""Leaves that no buffer can hold: text, other objects, and tensors whose shape changes."""

import io
from functools import partial

import gymnasium as gym
import pytest
import torch
from gymnasium import spaces
from tensordict import LazyStackedTensorDict, NonTensorData, TensorDict

from support.batched_gym_rows import Echo, Errand
from support.batched_rows import Diary
from vecspec.reference import BatchedEnv, StepCounter, TransformedEnv, step_mdp

in_process = partial(BatchedEnv, num_workers=0)
MISSION, ITEMS = ("observation", "mission"), ("observation", "items")
GO_ON = {"break_when_any_done": False}


def errands(**keywords):
    return [partial(Errand, length, **keywords) for length in (2, 3)]


@pytest.mark.parametrize("num_workers", [0, 1])
def test_text_follows_its_row_through_steps_and_resets(num_workers):
    with BatchedEnv(errands(), num_workers=num_workers, is_init=True) as env:
        steps = TransformedEnv(env, StepCounter()).rollout(4, **GO_ON)
        fused = env.rollout(3, **GO_ON)
        assert MISSION in env.observation_keys and env.ragged_keys == []
        assert "object [2]" in env.describe()
    assert type(steps) is TensorDict and steps["observation", "t"].shape == (2, 4)
    assert steps[MISSION] == [["0.0", "0.1", "1.0", "1.1"], ["0.0", "0.1", "0.2", "1.0"]]
    assert steps["next", MISSION] == [["0.1", "0.2", "1.1", "1.2"], ["0.1", "0.2", "0.3", "1.1"]]
    assert (fused[MISSION][0], fused["next", MISSION][0]) == (
        ["2.0", "2.1", "3.0"],
        ["2.1", "2.2", "3.1"],
    )


def test_a_masked_reset_spares_the_text_of_other_rows():
    with in_process(errands()) as env:
        env.rollout(1)
        mask = TensorDict(_reset=torch.tensor([False, True]), batch_size=[2])
        assert env.reset(mask)[MISSION] == ["0.1", "1.0"]


@pytest.mark.parametrize("num_workers", [0, 1])
def test_a_leaf_whose_shape_changes_comes_in_a_lazy_stack(num_workers):
    with BatchedEnv(errands(items=True), num_workers=num_workers) as env:
        assert env.ragged_keys == [ITEMS] and isinstance(env.reset(), LazyStackedTensorDict)
        steps = env.rollout(4, **GO_ON)
    lengths = [[len(steps[row][t]["next", ITEMS]) for t in range(4)] for row in range(2)]
    assert lengths == [[1, 2, 1, 2], [1, 2, 3, 1]]
    assert steps[1][2][ITEMS].tolist() == [[0, 0], [1, 1]] and steps[0][2][ITEMS].shape == (0, 2)
    assert steps["next", "done"].shape == (2, 4, 1)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Text(5),
        spaces.Dict(say=spaces.Text(5), move=spaces.Discrete(3)),
        spaces.Tuple([spaces.Discrete(3), spaces.Sequence(spaces.Discrete(9))]),
        spaces.Sequence(spaces.Discrete(9), stack=True),
        spaces.OneOf([spaces.Discrete(3), spaces.Text(2)]),
    ],
)
def test_actions_of_any_space_reach_their_rows_and_follow_the_seed(space):
    def echoes():
        with in_process([partial(Echo, space)] * 3) as env:
            transition = env.step(env.rand_action(env.reset(seed=0)))
        rows = [transition[row].to_dict() for row in range(3)]
        return [(repr(row["action"]), repr(row["next"]["observation"])) for row in rows]

    seen = echoes()
    assert all(action == echo for action, echo in seen) and len(set(seen)) > 1
    assert seen == echoes()


def test_a_missing_text_action_is_refused_before_any_row_steps():
    with in_process([partial(Echo, spaces.Text(5))] * 2) as env:
        state = env.reset()
        with pytest.raises(KeyError, match="action 'action' is missing"):
            env.step(state)
        assert env.step(state.set("action", ["a", "b"]))["next", "observation"] == ["a", "b"]


def test_what_is_returned_belongs_to_the_caller():
    with in_process([Diary] * 2) as env:
        transition, state = env.step_and_maybe_reset(env.rand_action(env.reset()))
        state[0].get("pages").data.append("mine")
        state[0]["marks"].fill_(9)
        env.step(env.rand_action())
        assert transition[0]["next", "pages"] == ["page 1"]
        assert transition[0]["next", "marks"].tolist() == [[1, 1]]
        assert env.pages == [["page 1", "page 2"]] * 2


@pytest.mark.parametrize("env_fns", [errands(), errands(items=True), [Diary] * 2])
def test_a_state_dict_holds_the_objects(env_fns):
    nothing = TensorDict(_reset=torch.zeros(2, dtype=torch.bool), batch_size=[2])
    with in_process(env_fns) as env, in_process(env_fns) as new:
        state = step_mdp(env.step(env.rand_action(env.reset())))
        torch.save(env.state_dict(), file := io.BytesIO())
        new.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=False))
        assert str(new.reset(nothing)[1].to_dict()) == str(env.reset(nothing)[1].to_dict())
        given = env.rand_action(state)
        assert str(new.step(given)[1].to_dict()) == str(env.step(given)[1].to_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it.del_("pages"), r"row 1.*'pages' is expected too"),
        (lambda it: it.set("marks", torch.zeros(4, 3)), r"row 1.*'marks'.*\[4, 2\].*\[4, 3\]"),
        (lambda it: it.set("marks", NonTensorData("x")), r"row 1.*'marks' must be a tensor"),
    ],
)
def test_a_wrong_object_leaf_names_its_row(change, message):
    with in_process([Diary] * 2) as env, pytest.raises(RuntimeError, match=message):
        env.set_attr("change", [None, change])
        env.rollout(1)


@pytest.mark.ecosystem
def test_minigrid_runs_on_workers():
    pytest.importorskip("minigrid")
    make = partial(gym.make, "minigrid:MiniGrid-Fetch-5x5-N2-v0")
    with BatchedEnv([make] * 2, num_workers=2) as env:
        missions = env.reset(seed=3)[MISSION]
        steps = env.rollout(40, **GO_ON)
    assert missions == [make().reset(seed=seed)[0]["mission"] for seed in (3, 4)]
    assert steps["observation", "image"].shape == (2, 40, 7, 7, 3)
