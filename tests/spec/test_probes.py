import numpy as np
import pytest

from vecspec.spec.probes.counters import Probe, Quirk, State, action_for, reward
from vecspec.spec.probes.gymnasium_env import Journal, ProbeEnv
from vecspec.spec.probes.layouts import LEAVES, fill, space_of
from vecspec.spec.values import difference, snapshot

NESTED = {"z": ["stamp", "discrete-start"], "a": {"b": "matrix", "c": "matrix"}}


@pytest.mark.parametrize("layout", [*LEAVES, NESTED], ids=str)
def test_every_value_lies_in_its_space(layout):
    space = space_of(layout)
    assert all(space.contains(fill(layout, key)) for key in range(40))


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_integer_leaves_reach_both_limits(dtype):
    values = {int(value) for key in range(40) for value in fill(dtype, key)}
    assert {np.iinfo(dtype).min, np.iinfo(dtype).max} <= values


def test_leaves_of_one_shape_hold_different_values():
    value = fill(NESTED, 0)["a"]
    assert difference(value["b"], value["c"])


@pytest.mark.parametrize("quirk", [quirk for quirk in Quirk if quirk is not Quirk.WILD_ACTIONS])
def test_a_quirk_changes_no_observed_value(quirk):
    layout = {"b": "stamp", "a": "matrix"}
    envs = [ProbeEnv(Probe(observation=layout, quirks=q), row=1) for q in ((), (quirk,))]
    plain, quirky = (
        snapshot([env.reset(seed=1)[0], env.step(action_for(env.probe, 1, 1))[0]][1])
        for env in envs
    )
    assert difference(plain, quirky) is None


def test_wild_actions_lie_beyond_the_bounds():
    probe = Probe(quirks=(Quirk.WILD_ACTIONS,))
    assert all((abs(action_for(probe, 0, tick)) > 1).all() for tick in range(20))


@pytest.mark.parametrize("quirk", Quirk)
def test_every_reward_is_exact_in_float32(quirk):
    paid = [reward(Probe(quirks=(quirk,)), State(0, step=step)) for step in range(1, 40)]
    assert difference(paid, np.array(paid, np.float32)) is None


def test_a_reusing_probe_returns_one_array():
    env = ProbeEnv(Probe(quirks=(Quirk.REUSES_ARRAYS,)), row=0)
    assert env.reset()[0] is env.step(np.zeros(2, np.float32))[0]


def test_an_observation_shows_the_action_and_the_options():
    def observed(options, action):
        env = ProbeEnv(Probe(), row=0)
        env.reset(seed=1, options=options)
        return tuple(env.step(np.full(2, action, np.float32))[0])

    assert len({observed(None, 0.5), observed(None, 0.25), observed({"level": 1}, 0.5)}) == 3
    assert observed({}, 0.5) == observed(None, 0.5)


def test_the_journal_gives_each_call_once():
    journal = Journal()
    env = ProbeEnv(Probe(), 2, journal.path)
    env.reset(seed=7)
    env.close()
    entries = [(entry.event, entry.state.row, entry.state.seed) for entry in journal.read()]
    assert entries == [("reset", 2, 7), ("close", 2, 7)]
    assert journal.read() == []
    journal.discard()
