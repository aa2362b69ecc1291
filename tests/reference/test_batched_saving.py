"""A state dict restores a Gymnasium row's state, and spares what the row was built with."""

import random
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import pytest
import torch

from support.batched_gym_rows import Clock
from vecspec.reference import BatchedEnv

pytestmark = pytest.mark.filterwarnings("error:The state dict")
in_process = partial(BatchedEnv, num_workers=0)


class Paid(Clock):
    """Pays what `pay(self.source)` says."""

    def __init__(self, source, pay):
        super().__init__(99)
        self.source, self.pay = source, pay

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.pay(self.source), *rest


class Holder:
    def __init__(self, read):
        self.read = read


def reward(env):
    return env.step(env.rand_action())["next", "reward"].item()


def without_notes(saved):
    """As the first release wrote it."""
    rows = [{key: it for key, it in row.items() if key != "built"} for row in saved["rows"]]
    return {**saved, "rows": rows}


CLOSURES = {
    "attribute": lambda shared: (None, lambda _: shared.bonus),
    "in a list": lambda shared: ([lambda: shared.bonus], lambda it: it[0]()),
    "in a tuple": lambda shared: ({"a": (lambda: shared.bonus,)}, lambda it: it["a"][0]()),
    "in an object": lambda shared: (Holder(lambda: shared.bonus), lambda it: it.read()),
    "partial": lambda shared: (partial(getattr, shared, "bonus"), lambda it: it()),
}
SHARED = {
    "dict": lambda shared: (vars(shared), lambda it: it["bonus"]),
    "object": lambda shared: (shared, lambda it: it.bonus),
}


@pytest.mark.parametrize(
    ("link", "stored"),
    [
        *((name, dict) for name in CLOSURES | SHARED),
        *((name, without_notes) for name in CLOSURES),
    ],
)
def test_a_row_still_sees_the_callers_curriculum(link, stored):
    shared = SimpleNamespace(bonus=0.0)
    with in_process([lambda: Paid(*(CLOSURES | SHARED)[link](shared))]) as env:
        env.reset()
        env.load_state_dict(stored(env.state_dict()))
        shared.bonus = 5.0
        assert reward(env) == 5


def test_what_changes_in_place_is_restored_in_place():
    def make():
        history = []
        return Paid(history, lambda _: history.append(0) or len(history))

    with in_process([make]) as env, in_process([make]) as new:
        env.reset()
        assert [reward(env), reward(env)] == [1, 2]
        new.load_state_dict(env.state_dict())
        assert reward(new) == 3 and new.source == [[0, 0, 0]]


def test_a_function_that_is_state_is_restored():
    def make():
        phases = [lambda _: 1, lambda _: 2]
        return Paid(phases, phases[0])

    with in_process([make]) as env, in_process([make]) as new:
        env.reset()
        env.set_attr("pay", [env.source[0][1]])
        new.load_state_dict(env.state_dict())
        assert reward(new) == 2 and new.get_attr("pay")[0] is new.source[0][1]


def pendulums():
    moon = partial(gym.make, "Pendulum-v1", g=1.6, max_episode_steps=50)
    earth = in_process([partial(gym.make, "Pendulum-v1")])
    earth.rollout(3)
    return earth, in_process([moon])


def test_rows_keep_the_arguments_that_they_were_built_with():
    earth, moon = pendulums()
    with pytest.warns(UserWarning, match=r"row 0.*_max_episode_steps stays 50.*g stays 1.6.*10.0"):
        moon.load_state_dict(earth.state_dict())
    assert moon.get_attr("g") + moon.get_attr("_max_episode_steps") == (1.6, 50)
    assert moon.get_attr("_elapsed_steps") == (3,) and (moon.state[0] == earth.state[0]).all()


def test_a_state_dict_without_notes_says_which_arguments_it_replaces():
    earth, moon = pendulums()
    with pytest.warns(UserWarning, match=r"g was built as 1.6, and is now the saved 10.0"):
        moon.load_state_dict(without_notes(earth.state_dict()))
    assert moon.g == [10]


def test_what_a_constructor_drew_is_restored_and_reported():
    def make():
        env = Clock()
        env.goal = random.random()
        return env

    with in_process([make]) as env, in_process([make]) as new:
        with pytest.warns(UserWarning, match=r"Clock.goal was built as"):
            new.load_state_dict(env.state_dict())
        assert new.goal == env.goal


def test_a_setting_that_was_changed_during_the_run_is_state():
    with in_process([Clock]) as env, in_process([Clock]) as new:
        env.set_attr("length", 7)
        new.load_state_dict(env.state_dict())
        assert new.rollout(99).batch_size == torch.Size([1, 7])
