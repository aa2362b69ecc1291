"""What a worker shares with the caller, and the warnings where it would build another env."""

import importlib
import itertools
import multiprocessing
import sys
import warnings
from functools import partial

import numpy as np
import pytest

from support.engine_rows import Counter
from vecspec import reference
from vecspec.reference import GymVectorEnv

TASK = """
import argparse, logging, time
import gymnasium as gym
import sharing_config as config

SCALE, UNREAD, _CACHE, LOG = 1.0, 0, {}, logging.getLogger(__name__)

class Scaled(gym.RewardWrapper):
    bonus = 0
    def reward(self, reward):
        LOG.debug("%s", time.time())
        return _CACHE.setdefault(reward, reward) * SCALE * config.ARGS.gain + self.bonus

def make(level=None):
    if level is not None:
        config.LEVEL = level
    return Scaled(gym.make("CartPole-v1", max_episode_steps=config.LEVEL))
"""
CONFIG = "import argparse\nARGS, LEVEL = argparse.Namespace(gain=1.0), 9"


@pytest.fixture
def task(tmp_path, monkeypatch):
    (tmp_path / "sharing_task.py").write_text(TASK)
    (tmp_path / "sharing_config.py").write_text(CONFIG)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("sharing_task")
    del sys.modules["sharing_task"], sys.modules["sharing_config"]


def first_rewards(env_fns, **settings):
    with GymVectorEnv(env_fns, **settings) as env:
        env.reset()
        return env.step([0] * len(env_fns))[1].tolist()


def test_a_setting_made_at_run_time_reaches_every_row_or_is_warned_of(task):
    task.SCALE, task.config.ARGS.gain, task.Scaled.bonus = 2.0, 3.0, 1
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert first_rewards([task.make] * 8) == [7] * 8
        assert first_rewards([task.make] * 2, context="fork") == [7] * 2
    with pytest.warns(UserWarning, match="context='fork'") as caught:
        assert first_rewards([task.make], num_workers=1) == [1]
    for said in ("task.SCALE is 2.0 here but 1.0", "config.ARGS.gain is 3.0", "Scaled.bonus is 1"):
        assert said in str(caught[0].message)


def test_caches_unread_names_and_what_a_constructor_sets_give_no_warning(task):
    task.UNREAD = 1
    first_rewards([task.make])
    seeded = [np.random.default_rng(row) for row in range(2)]
    env_fns = [lambda own=own: task.make(int(own.integers(20, 30))) for own in seeded]
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert first_rewards(env_fns, num_workers=2) == [1, 1]


def drawing():
    generator = np.random.default_rng(0)
    return lambda: Counter(int(generator.integers(9)))


def counting():
    ids = itertools.count()
    return lambda: Counter(next(ids))


def popping():
    ports = [1, 2, 3, 4]
    return lambda: Counter(ports.pop())


def adding():
    built = 0

    def make():
        nonlocal built
        built += 1
        return Counter(built)

    return make


@pytest.mark.parametrize(
    ("shared", "name"),
    [(drawing, "generator"), (counting, "ids"), (popping, "ports"), (adding, "built")],
)
def test_state_that_constructors_share_is_warned_of_where_processes_copy_it(shared, name):
    with pytest.warns(UserWarning, match=f"own copy of {name}"):
        GymVectorEnv([shared()] * 4, num_workers=2, context="fork").close()
    with warnings.catch_warnings(action="error", category=UserWarning):
        GymVectorEnv([shared()] * 4, num_workers=1, context="fork").close()


class Reads(Counter):
    def __init__(self, **sources):
        super().__init__()
        vars(self).update(sources)

    def read(self, name):
        return getattr(self, name).value

    def total(self, name):
        return float(getattr(self, name).sum())


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_multiprocessing_values_stay_shared(context):
    level = multiprocessing.get_context(context).Value("i", 1)
    with GymVectorEnv([partial(Reads, level=level)] * 2, num_workers=1, context=context) as env:
        level.value = 5
        assert env.call("read", "level") == (5, 5)


def test_a_value_that_only_a_fork_can_share_is_refused_with_the_remedy():
    level = multiprocessing.get_context("fork").Value("i", 1)
    with pytest.raises(TypeError, match="context='fork'"):
        GymVectorEnv([partial(Reads, level=level)], num_workers=1)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_shared_tensors_and_an_env_creator_stay_shared(context):
    torch, envs = pytest.importorskip("torch"), pytest.importorskip("torchrl.envs")
    weights, later, own = torch.zeros(4).share_memory_(), torch.zeros(2), torch.zeros(1)

    def pendulum():
        env = envs.TransformedEnv(envs.GymEnv("Pendulum-v1"), envs.TrajCounter())
        return env.append_transform(envs.VecNormV2(["observation"], decay=1.0))

    creator = envs.EnvCreator(pendulum)

    def make():
        env = creator()
        env.sums = lambda: [float(it.sum()) for it in (weights, weights[2:], own, env.later)]
        return env

    with reference.BatchedEnv([make] * 2, num_workers=1, context=context) as batch:
        in_caller = creator()
        batch.set_attr("later", later.share_memory_())
        for tensor in (weights, later, own):
            tensor += 1
        assert batch.call("sums") == ([4, 2, 0, 2],) * 2 and not own.is_shared()
        count = int(in_caller.transform[1]._count["observation"])
        last = int(batch.rollout(3)["traj_count"].max())
        assert int(in_caller.transform[1]._count["observation"]) > count
        assert int(in_caller.reset()["traj_count"]) == last + 1
