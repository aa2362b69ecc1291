"""The loops keep their own tensors on the CPU, whatever torch's default device is.

The meta device stands for a GPU here: it holds no values, so any use of it shows.
"""

import pytest
import torch

from support.loop_rows import assert_same_leaves, by_observation, ticker_fns, tickers, without_masks
from vecspec.reference import Collector, env_loop, split_trajectories


def model(observation, state):
    return observation.expand(-1, 3), observation[:, 0], (state[0] + 1,)


def looped(env):
    initial_state = (torch.zeros(2, 1, device="cpu"),)
    return env_loop(env, model, initial_state=initial_state, epsilon=0.5, seed=0).send(5)


def collected(env, **options):
    options |= {"frames_per_batch": 10, "track_policy_version": True}
    collector = Collector(env, by_observation, **options)
    collector.load_state_dict(collector.state_dict())
    return split_trajectories(next(collector))


@pytest.mark.parametrize(
    ("make", "run"),
    [
        (tickers, looped),
        (tickers, lambda env: collected(env, max_frames_per_traj=2, overlap=True)),
        (lambda: without_masks(ticker_fns()), looped),
        (lambda: without_masks(ticker_fns()), collected),
    ],
)
def test_the_default_device_changes_nothing(make, run):
    expected, env = run(make()), make()
    with torch.device("meta"):
        data = run(env)
    assert_same_leaves(data, expected)
