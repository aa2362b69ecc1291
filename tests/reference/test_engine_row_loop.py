"""The compiled row loop does what the one in Python does, and the user chooses between them."""

import gc
import random
import runpy
import sys
import warnings
import weakref
from collections import OrderedDict
from contextlib import suppress
from functools import partial
from types import MappingProxyType

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from support.engine_loops import both_loops, needs_compiled
from support.engine_rows import Echo, Scripted
from vecspec import reference
from vecspec.reference import GymVectorEnv, RowError
from vecspec.reference.engine import compiled, gym_runner, trees

LEAVES = [
    spaces.Discrete(5),
    spaces.Box(-9, 9, (), np.float32),
    spaces.Box(-9, 9, (), np.int64),
    spaces.Box(-9, 9, (3,), np.float32),
    spaces.Box(-9, 9, (2, 2), np.float64),
    spaces.Box(0, 255, (2, 1, 3), np.uint8),
    spaces.Box(-9, 9, (0,), np.float32),
    spaces.MultiBinary(2),
    spaces.MultiDiscrete([3, 4]),
]
ODD_LEAVES = [
    lambda it: np.asarray(it).tolist(),
    lambda it: np.asarray(it).astype(np.float64),
    lambda it: np.asarray(it).astype(np.int32),
    lambda it: np.asarray(it).astype(it.dtype.newbyteorder()),
    lambda it: np.asarray(it).astype(np.int16)[()],
    lambda it: np.asarray(it).view(np.ma.MaskedArray),
    lambda it: np.asarray(it).T,
    lambda it: np.stack([it, it + 1], -1)[..., 0],
    lambda it: np.asarray(it)[None],
    lambda it: np.asarray(it).ravel(),
    lambda it: np.asarray(it)[()],
    lambda it: np.asarray(it).tobytes(),
    lambda it: 2**70,
    lambda it: True,
    lambda it: None,
]
ODD_DICTS = [
    OrderedDict,
    lambda it: dict(reversed(it.items())),
    lambda it: {**it, "extra": 1},
    lambda it: {f"other {key}": value for key, value in it.items()},
    lambda it: tuple(it.values()),
]
ODD_TUPLES = [list, lambda it: it[1:], lambda it: (*it, 0), lambda it: None]
REWARDS = [1.5, -2, np.float32(0.1), np.float64(3), np.int64(4)]
ODD_REWARDS = [True, np.float16(2), np.array(1.0), np.ones(1), "1", None, 1j, 10**400]
ODD_FLAGS = [0, 1, np.array(True), np.zeros(1, bool), None, "no"]
INFOS = [{}, {"a": 1, "b": 0.5}, {"a": np.float32(2), "b": True}, {"a": "text", 1: None}]
ODD_INFOS = [
    None,
    [1],
    np.ones(2),
    MappingProxyType({"a": 1}),
    OrderedDict(b=2.0),
    {"b": 0.5, "a": 1},
    {"a": 2**70, "b": 0.5},
    {"a": 1, "b": 1j},
    {"_a": 1},
    {"a": np.arange(2), "b": {"c": [1]}},
]
ODD_RESULTS = [
    list,
    iter,
    lambda it: it[:4],
    lambda it: (*it, 0),
    lambda it: None,
    lambda it: 1 / 0,
]


def draw_space(draw, depth=2):
    kind = draw.random()
    if not depth or kind < 0.5:
        return spaces.Text(3) if kind < 0.02 else draw.choice(LEAVES)
    children = [draw_space(draw, depth - 1) for _ in range(draw.randint(1, 3))]
    if kind < 0.7:
        return spaces.Tuple(children)
    return spaces.Dict(dict(zip("xyz", children, strict=False)))


def spelled(value):
    """Everything about a value that a user could tell apart."""
    if isinstance(value, dict):
        return [(key, spelled(item)) for key, item in value.items()]
    if isinstance(value, tuple | list) or getattr(value, "dtype", None) == np.dtype(object):
        return type(value), [spelled(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    return type(value), value


class Erratic(gymnasium.Env):
    """Returns usual values, and now and then one that is unusual or wrong."""

    def __init__(self, seed, observations, actions):
        self.observation_space, self.action_space = observations, actions
        self.draw, self.got = random.Random(seed), []
        self.usual_info = INFOS[seed // 10 % len(INFOS)]

    def rarely(self, usual, odd):
        return self.draw.choice(odd) if self.draw.random() < 0.03 else usual

    def bent(self, value):
        odd = ODD_LEAVES
        if isinstance(value, dict):
            value, odd = {key: self.bent(item) for key, item in value.items()}, ODD_DICTS
        elif isinstance(value, tuple):
            value, odd = tuple(map(self.bent, value)), ODD_TUPLES
        elif type(value) is np.int64 and self.draw.random() < 0.5:
            return int(value)
        return self.rarely(lambda it: it, odd)(value)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(self.draw.getrandbits(16))
        return self.observation_space.sample(), self.usual_info

    def step(self, action):
        self.got.append(spelled(action))
        flags = self.draw.choices([False, np.False_, True, np.True_], [12, 4, 1, 1], k=2)
        result = (
            self.bent(self.observation_space.sample()),
            self.rarely(self.draw.choice(REWARDS), ODD_REWARDS),
            *(self.rarely(flag, ODD_FLAGS) for flag in flags),
            self.rarely(self.usual_info, ODD_INFOS),
        )
        return self.rarely(tuple, ODD_RESULTS)(result)


def history(seed):
    """What a batch of erratic rows returns, raises, warns of and is given."""
    draw, events = random.Random(seed), []
    pairs = [(draw_space(draw), draw_space(draw)) for _ in range(3)]
    pairs = pairs if draw.random() < 0.2 else pairs[:1] * 3
    env_fns = [partial(Erratic, 10 * seed + row, *pair) for row, pair in enumerate(pairs)]
    mode = draw.choice(["NextStep", "SameStep", "Disabled"])
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with GymVectorEnv(env_fns, autoreset_mode=mode) as env:
            env.action_space.seed(seed)
            policy = Erratic(seed, None, None)
            env.reset()
            for _ in range(12):
                try:
                    actions = policy.bent(env.action_space.sample())
                    apart = draw.random() < 0.2
                    result = (env.send(actions) or env.recv()) if apart else env.step(actions)
                    events.append(("returned", spelled(result)))
                except Exception as error:
                    events.append(("raised", type(error).__name__, str(error)))
                    env.reset()
            return events, env.get_attr("got"), [str(each.message) for each in warned]


@needs_compiled
def test_both_loops_give_the_same_values_errors_and_warnings(monkeypatch):
    kinds = []
    for seed in range(60):
        monkeypatch.setenv("VECSPEC_ROW_LOOP", "python")
        expected = history(seed)
        monkeypatch.setenv("VECSPEC_ROW_LOOP", "compiled")
        assert history(seed) == expected, f"seed {seed}"
        kinds += [event[0] for event in expected[0]]
    assert min(kinds.count("returned"), kinds.count("raised")) > 100


NESTED = spaces.Dict({"x": spaces.Tuple(LEAVES), "y": LEAVES[0]})


@both_loops
def test_the_loop_that_is_named_is_the_one_that_steps_and_stores(row_loop, monkeypatch):
    used = set()

    def spy_on(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: used.add(name) or method(*args))

    spy_on(gym_runner.GymRunner, "_step_rows")
    spy_on(trees.RowWriter, "_of")
    monkeypatch.setenv("VECSPEC_ROW_LOOP", f" {row_loop.title()}")
    with GymVectorEnv([partial(Echo, NESTED)] * 2, autoreset_mode="SameStep") as env:
        env.reset()
        for _ in range(3):
            env.step(env.action_space.sample())
    assert reference.row_loop() == row_loop
    assert used == ({"_step_rows", "_of"} if row_loop == "python" else set())


def test_an_install_without_the_compiled_loop_says_so_only_if_that_is_asked_for(monkeypatch):
    monkeypatch.setattr(compiled, "_absence", "no such module")
    monkeypatch.delenv("VECSPEC_ROW_LOOP", raising=False)
    assert reference.row_loop() == "python"
    monkeypatch.setenv("VECSPEC_ROW_LOOP", "compiled")
    with pytest.raises(ImportError, match=r"lacks \(no such module\).*C compiler"):
        GymVectorEnv([Scripted])
    monkeypatch.setenv("VECSPEC_ROW_LOOP", "fast")
    with pytest.raises(ValueError, match="VECSPEC_ROW_LOOP is 'fast'; use 'compiled' or"):
        GymVectorEnv([Scripted])


@needs_compiled
def test_a_build_from_another_version_is_not_used(monkeypatch):
    monkeypatch.delenv("VECSPEC_ROW_LOOP", raising=False)
    assert runpy.run_path(compiled.__file__)["row_loop"]() == "compiled"
    monkeypatch.setattr(compiled.loop, "INTERFACE", 0)
    assert runpy.run_path(compiled.__file__)["row_loop"]() == "python"


@needs_compiled
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_compiled_loop_keeps_nothing_from_steps_that_succeed_or_fail(mode, monkeypatch):
    monkeypatch.setenv("VECSPEC_ROW_LOOP", "compiled")
    observation, info, reward = NESTED.sample(), {"a": 1.5}, float("2.5")
    watched = [observation, *observation["x"], info, info["a"], reward]

    given = []

    class Row(Scripted):
        action_space = NESTED

        def reset(self, **_):
            return observation, info

        def step(self, action):
            given.append(weakref.ref(action["x"][3].base))
            return super().step(action)

    def references_after_a_run(env):
        for terminated in ([False, True], "wrong"):
            env.reset()
            env.set_attr("terminated", terminated)
            with suppress(RowError):
                for _ in range(3):
                    env.step(env.action_space.sample())
        gc.collect()
        return [*map(sys.getrefcount, [*watched, env.envs[0], env.envs[1]])]

    row = partial(Row, NESTED, observation=observation, info=info, reward=reward)
    with GymVectorEnv([row] * 2, autoreset_mode=mode) as env:
        first, second = references_after_a_run(env), references_after_a_run(env)
    assert first == second
    assert given and not any(action() is not None for action in given)
