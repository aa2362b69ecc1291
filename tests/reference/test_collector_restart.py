"""The loops on `on_failure="restart"`. Row 1 fails in its third step, and is rebuilt."""

from functools import partial

import pytest
import torch
from gymnasium.vector import AutoresetMode

from support.engine_rows import Flaky, raise_unpicklable
from support.loop_rows import IDS, Constant, NoMasks, flat
from vecspec.reference import BatchedEnv, Collector, GymVectorEnv, env_loop

pytestmark = pytest.mark.filterwarnings("ignore:rebuilding")
BATCHERS = [BatchedEnv, *(partial(GymVectorEnv, autoreset_mode=mode) for mode in AutoresetMode)]


def without_masks(env_fns, **options):
    return NoMasks(GymVectorEnv(env_fns, **options))


def flaky(batcher, folder):
    env_fns = [partial(Flaky, row, 99, folder, raise_unpicklable) for row in range(2)]
    return batcher(env_fns, num_workers=0, on_failure="restart")


@pytest.mark.parametrize(
    ("batcher", "overlap"),
    [*((it, overlap) for it in BATCHERS for overlap in (False, True)), (without_masks, False)],
)
def test_a_collector_marks_the_frame_and_starts_a_new_trajectory(batcher, overlap, tmp_path):
    def policy(state):
        state["next", "hidden"] = state.get("hidden", torch.zeros(len(state), 1)) + 1
        return Constant()(state)

    collector = Collector(flaky(batcher, tmp_path), policy, frames_per_batch=4, overlap=overlap)
    next(collector)
    (tmp_path / "step-1").touch()
    batch = next(collector)
    assert flat(batch["next", "row_failed"]) == flat(batch["next", "truncated"]) == [[0, 0], [1, 0]]
    assert flat(batch["observation"][..., 2]) == flat(batch["hidden"]) == [[2, 3], [2, 0]]
    assert flat(batch["next", "observation"][..., 2]) == [[3, 4], [2, 1]]
    assert flat(batch[IDS]) == [[0, 0], [1, 2]]
    assert not batch["row_failed"].any()


@pytest.mark.parametrize("batcher", BATCHERS)
def test_env_loop_leaves_the_step_out_and_zeroes_the_state(batcher, tmp_path):
    weight = torch.ones((), requires_grad=True)

    def model(observation, state):
        return torch.zeros(2, 2), state[0] + weight, (state[0] + 1,)

    loop = env_loop(flaky(batcher, tmp_path), model, initial_state=(torch.zeros(2),))
    assert loop.send(2)["valid"].all()
    (tmp_path / "step-1").touch()
    data = loop.send(2)
    assert flat(data["valid"]) == [[1, 1], [0, 1]]
    assert flat(data["value"]) == [[3, 4], [3, 1]]
    assert torch.autograd.grad(data["value"].sum(), weight)[0] == 3
