"""A state dict that was stored with a release still loads. Its file never changes."""

from functools import partial

import gymnasium as gym
import pytest
import torch

from support.checks import ROOT
from support.loop_rows import IDS, Constant, flat, tickers
from vecspec.reference import BatchedEnv, Collector, CollectorPool, StepCounter, TransformedEnv


def collector(action):
    env = TransformedEnv(tickers((2, 9)), StepCounter(4))
    return Collector(env, Constant(action), frames_per_batch=6)


def test_a_collector_of_format_1_goes_on_after_its_first_batch():
    saved = torch.load(ROOT / "tests" / "formats" / "1" / "collector.pt", weights_only=False)
    with collector(action=0) as resumed:
        resumed.load_state_dict(saved)
        batch = next(resumed)
    assert flat(batch["observation"]) == [[11, 20, 21], [3, 10, 11]]
    assert flat(batch["step_count"]) == [[1, 0, 1], [3, 0, 1]]
    assert flat(batch[IDS]) == [[2, 3, 3], [1, 4, 4]]
    assert (batch["action"] == 2).all() and resumed.frames == 12


def _pendulum():
    env = gym.make("Pendulum-v1", max_episode_steps=5)
    return gym.wrappers.TransformReward(env, partial(max, -1e9))


def _counter():
    return pytest.importorskip("torchrl.testing.mocking_classes").CountingEnv(4)


@pytest.mark.filterwarnings("error:The state dict")
@pytest.mark.parametrize(("kind", "row"), [("gymnasium", _pendulum), ("tensordict", _counter)])
def test_a_batch_of_format_1_goes_on_as_it_did_in_that_release(kind, row):
    stored = torch.load(ROOT / "tests" / "formats" / "1" / "batched-env.pt")[kind]
    with BatchedEnv([row] * 2, is_init=True, num_workers=0) as env:
        ones = env.rand_action().apply(torch.ones_like)
        env.load_state_dict(stored["state_dict"])
        steps = torch.stack([env.step_and_maybe_reset(ones)[0]["next"] for _ in range(6)], 1)
    torch.testing.assert_close(steps["observation"], stored["observations"])
    assert torch.equal(steps["done"], stored["done"])


def test_a_pool_of_format_1_delivers_the_batch_that_it_held_and_goes_on():
    saved = torch.load(ROOT / "tests" / "formats" / "1" / "pool.pt", weights_only=False)
    with CollectorPool([tickers], Constant(0), frames_per_batch=6, sync=False) as pool:
        pool.load_state_dict(saved)
        data = torch.cat([next(pool), next(pool)], 1)
    assert flat(data["observation"]) == [[11, 20, 21, 30, 31, 40], [10, 11, 12, 20, 21, 22]]
    assert flat(data[IDS]) == [[2, 4, 4, 5, 5, 7], [3, 3, 3, 6, 6, 6]]
    assert (data["action"] == 2).all() and (pool.frames, pool.policy_version) == (18, 1)
