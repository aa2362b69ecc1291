import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tensordict import LazyStackedTensorDict, TensorDict, lazy_stack

from support.batched_rows import assert_same, storages
from vecspec.reference import step_mdp

FLAGS = ("keep_other", "exclude_reward", "exclude_done", "exclude_action")
NESTED = {
    "action_keys": [("agents", "action"), "steer"],
    "reward_keys": [("agents", "reward"), ("score", "reward")],
    "done_keys": ["done", ("agents", "done")],
}


def transition(width=2):
    def part(*own):
        agents = {name: torch.rand(4, 3, width) for name in ("observation", "done", *own)}
        return TensorDict(
            agents=TensorDict(agents, [4, 3]),
            done=torch.rand(4, 1),
            state=torch.rand(4, width),
            batch_size=[4],
        )

    root = part("action", "logits").update({"steer": torch.rand(4), ("a", "b"): torch.rand(4)})
    return root.set("next", part("reward").set(("score", "reward"), torch.rand(4)))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("values", list(itertools.product([False, True], repeat=4)))
def test_every_combination_of_flags_equals_torchrl(values, lazy):
    theirs = pytest.importorskip("torchrl.envs.utils").step_mdp
    data = lazy_stack([transition(2), transition(5)]) if lazy else transition()
    keywords = {**dict(zip(FLAGS, values, strict=True)), **NESTED}
    seen, expected = step_mdp(data, **keywords), theirs(data, **keywords)
    assert_same(seen, expected)
    assert type(seen) is type(expected)
    assert set(seen.keys(True)) == set(expected.keys(True))
    assert seen["agents"].batch_size == expected["agents"].batch_size


# Leaves and groups have names of their own, so that two trees never disagree on which is which.
PATHS = st.tuples(st.lists(st.sampled_from("GH"), max_size=3), st.sampled_from("abc")).map(
    lambda pair: (*pair[0], pair[1])
)
KEYS = st.lists(PATHS | st.sampled_from([("G",), ("G", "H")]), max_size=2)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(
    root=st.sets(PATHS),
    outcome=st.sets(PATHS),
    keys=st.fixed_dictionaries(dict.fromkeys(NESTED, KEYS)),
    flags=st.fixed_dictionaries({name: st.booleans() for name in FLAGS}),
)
def test_any_key_tree_is_promoted_without_a_copy_or_a_change(root, outcome, keys, flags):
    old, new = ({path: torch.rand(2) for path in sorted(paths)} for paths in (root, outcome))
    data = TensorDict(old, [2]).set("next", TensorDict(new, [2]))
    before = data.clone()

    def under(path, role):
        return any(path[: len(key)] == key for key in keys[f"{role}_keys"])

    kept = {p: v for p, v in old.items() if flags["keep_other"] or under(p, "action")}
    roles = [role for role in ("action", "reward", "done") if flags[f"exclude_{role}"]]
    expected = {p: v for p, v in (kept | new).items() if not any(under(p, r) for r in roles)}

    state = step_mdp(data, **keys, **flags)
    assert len(list(state.keys(True, True))) == len(expected)
    assert all(state[path] is value for path, value in expected.items())
    for key in list(state.keys(True, True)):
        del state[key]
    assert_same(data, before)


def test_a_string_and_a_tuple_of_it_are_one_key():
    assert "steer" not in step_mdp(transition(), action_keys=("steer",))
    assert "steer" not in step_mdp(transition(), action_keys=[(("steer",),)])


def test_a_lazy_group_inside_a_dense_transition_stays_lazy():
    def agents(name):
        return lazy_stack([TensorDict({name: torch.rand(4, n)}, [4]) for n in (1, 2)], 1)

    outcome = TensorDict(agents=agents("seen"), batch_size=[4])
    data = TensorDict(agents=agents("action"), next=outcome, batch_size=[4])
    state = step_mdp(data, action_keys=("agents", "action"))
    assert isinstance(state["agents"], LazyStackedTensorDict)
    assert_same(state, outcome)
    assert storages(state) == storages(outcome)


def test_a_group_that_the_policy_created_takes_the_larger_batch_size():
    data = transition().exclude("agents").set(("agents", "logits"), torch.rand(4, 3, 7))
    assert step_mdp(data)["agents"].batch_size == (4, 3)


def test_the_result_can_be_written_into_a_given_tensordict():
    data, target = transition(), TensorDict(mine=torch.ones(4), batch_size=[4])
    assert step_mdp(data, next_tensordict=target) is target
    assert_same(target.exclude("mine"), step_mdp(data))


def test_names_and_text_entries_are_kept():
    data = transition().set("note", "hello").refine_names("time")
    state = step_mdp(data)
    assert (state.names, state["note"]) == (["time"], "hello")


def test_a_state_is_refused_with_its_keys():
    with pytest.raises(KeyError, match=r'"next".*steer'):
        step_mdp(transition().exclude("next"))
